"""Numbers the distinct combinations of integer codes."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from droonga_py.columns.column import Numbers


def renumber(codes: Numbers, bound: int | None = None) -> tuple[Numbers, Numbers]:
    """Number the distinct codes from 0. Returns each code's number, and each number's code.

    A `bound` above all the codes, none of them negative, can save hashing.
    """
    if bound is None or bound > 4 * len(codes) + 65_536:
        coded = pa.array(codes).dictionary_encode()
        return coded.indices.to_numpy().astype(np.intp), coded.dictionary.to_numpy()
    codes = codes.astype(np.intp, copy=False)
    used = np.zeros(bound, np.bool_)
    used[codes] = True
    distinct = np.flatnonzero(used)
    return codes if len(distinct) == bound else (np.cumsum(used) - 1)[codes], distinct


def group(count: int, columns: Sequence[tuple[Numbers, int]]) -> tuple[Numbers, list[Numbers]]:
    """Group `count` rows by columns of (codes, bound).

    Returns each row's group, and for each column the code that each group has in it.
    """
    groups, size = np.zeros(0 if columns else count, np.intp), 1
    keys: list[Numbers] = []
    for codes, bound in columns:
        groups, combined = renumber(groups * bound + codes if keys else codes, size * bound)
        earlier, latest = np.divmod(combined.astype(np.intp), max(bound, 1))
        keys, size = [*(key[earlier] for key in keys), latest], len(combined)
    return groups, keys
