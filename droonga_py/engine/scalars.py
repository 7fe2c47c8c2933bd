"""`fields.as_number` and `fields.as_text`, for whole columns."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from droonga_py.columns.column import Kind, Numbers, Rows
from droonga_py.columns.frame import to_mask
from droonga_py.model.fields import INTEGER_PATTERN, NUMBER_PATTERN, as_text

NUMERIC_KINDS = (Kind.INT, Kind.UINT, Kind.FLOAT, Kind.TEXT)

Positions = Rows | slice


def numbers_in(kind: Kind, values: pa.Array) -> list[tuple[Positions, Numbers]]:
    """The finite numbers among `values`, integers apart from floats, and where they are.

    Integers past 64 signed bits come as Python objects, so that they stay exact.
    """
    if kind is Kind.TEXT:
        return _numbers_in_text(values)
    numbers = values.to_numpy()
    if kind is Kind.FLOAT:
        return [_finite(slice(None), numbers)]
    return [(slice(None), numbers.astype(object) if kind is Kind.UINT else numbers)]


def _finite(positions: Positions, floats: Numbers) -> tuple[Positions, Numbers]:
    finite = np.isfinite(floats)
    if finite.all():
        return positions, floats
    kept = np.flatnonzero(finite) if isinstance(positions, slice) else positions[finite]
    return kept, floats[finite]


def _numbers_in_text(values: pa.Array) -> list[tuple[Positions, Numbers]]:
    if isinstance(values, pa.DictionaryArray):  # parse each distinct string once
        codes, found = values.indices.to_numpy(), []
        for entries, numbers in _numbers_in_text(values.dictionary):
            slots = np.full(len(values.dictionary), -1, np.int32)
            slots[entries] = np.arange(len(numbers))
            slots = slots[codes]
            found.append((np.flatnonzero(slots >= 0), numbers[slots[slots >= 0]]))
        return list(found)
    positions = np.flatnonzero(to_mask(pc.match_substring_regex(values, f"^{NUMBER_PATTERN}$")))
    spelled = values.take(positions)
    whole = to_mask(pc.match_substring_regex(spelled, f"^{INTEGER_PATTERN}$"))
    try:
        integers = spelled.filter(whole).cast(pa.int64()).to_numpy()
    except pa.ArrowInvalid:
        integers = np.array(list(map(int, spelled.filter(whole).to_pylist())), object)
    floats = spelled.filter(~whole).cast(pa.float64()).to_numpy()
    return [(positions[whole], integers), _finite(positions[~whole], floats)]


def texts_of(kind: Kind, values: pa.Array) -> pa.Array:
    if kind is Kind.TEXT:
        return values
    if kind is not Kind.FLOAT:
        return values.cast(pa.string())
    coded = values.dictionary_encode()
    texts = pa.array(list(map(as_text, coded.dictionary.to_pylist())), pa.string())
    return texts.take(coded.indices)
