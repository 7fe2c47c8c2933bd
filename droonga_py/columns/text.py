"""The text that words are looked for in, for the index and for scans alike."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from droonga_py.columns.column import Column, Kind
from droonga_py.columns.frame import Frame, to_mask
from droonga_py.query.words import ASCII_FOLDING, fold

_TEXT = (Kind.TEXT,)


def searched_text(frame: Frame, text_fields: Sequence[str]) -> Iterator[tuple[int, Column]]:
    """Each text field's strings, by its position; then all strings of the rows that have none."""
    covered = np.zeros(frame.count, np.bool_)
    for position, name in enumerate(text_fields):
        for _, column in frame.leaves(name, _TEXT):
            covered |= frame.mask(column)
            yield position, column
    if not covered.all():
        for _, column in frame.leaves(None, _TEXT):
            if len(others := column.where(~covered[column.row_numbers()])):
                yield len(text_fields), others


def folded(strings: pa.Array) -> pa.Array:
    """`words.fold` of each string."""
    if not len(strings):
        return strings
    offsets = np.frombuffer(strings.buffers()[1], np.int32, len(strings) + 1, strings.offset * 4)
    data = strings.buffers()[2][int(offsets[0]) : int(offsets[-1])].to_pybytes()
    result = pa.StringArray.from_buffers(
        len(strings),
        pa.py_buffer(offsets - offsets[0]),
        pa.py_buffer(data.translate(ASCII_FOLDING)),
    )
    if data.isascii():
        return result
    other = ~to_mask(pc.string_is_ascii(strings))
    refolded = pa.array(list(map(fold, strings.filter(other).to_pylist())), pa.string())
    return pc.replace_with_mask(result, pa.array(other), refolded)
