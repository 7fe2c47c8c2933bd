"""The format of a segment's Parquet file.

Columns are called c0, c1, ... because fields' names can be anything. The footer says which key
each stands for. A field's column is null where a record lacks it; a spilled column holds lists.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from droonga_py.columns import bloom
from droonga_py.columns.column import LOG, OFFSET, TAG, TIME, Column, Key, Kind, Part
from droonga_py.columns.frame import Directory, Table, to_mask
from droonga_py.model.errors import ShardUnavailable
from droonga_py.model.limits import MIB

# A block is a row group: the least that must be decoded to fetch one event.
_BLOCK_ROWS = 6144
_SAMPLE_ROWS = 16_384
_BLOCK_BYTES = 8 * MIB
_FOOTER = b"droonga"
_IDENTIFIERS = 0.995  # a column with a larger share of distinct values gets Bloom filters
_PROSE_BYTES = 20  # only strings this long, on average, repay harder compression


class Footer(msgspec.Struct, frozen=True):
    keys: list[Key]
    coded: list[Key]  # strings with few values
    filtered: list[Key]  # strings with Bloom filters
    starts: list[int]  # each block's first row, then the number of rows
    last_times: list[int]


def write_parquet(path: Path, table: Table, *, compact: bool) -> None:
    """`compact` spends time to save disk, for a file that is not about to be merged."""
    block_rows = max(1, min(_BLOCK_ROWS, _BLOCK_BYTES * table.count // table.nbytes))
    starts = [*range(0, table.count, block_rows), table.count]
    names = {key: f"c{number}" for number, key in enumerate(table.keys)}
    leaves = {
        key: f"{name}.list.element" if key.is_spilled else name for key, name in names.items()
    }
    distinct = {key: _distinct_share(table.column(key)) for key in names}
    few = [key for key in names if distinct[key] < _few_values(key)]
    strings = [key for key in names if key.kind is Kind.TEXT and not key.is_spilled]
    # A block in which a column is empty would get no filter.
    filled = [key for key in strings if _is_in_every_block(table.column(key), starts)]
    filtered = [key for key in filled if distinct[key] > _IDENTIFIERS and len(starts) > 2]
    times = table.column(TIME).numbers()
    footer = Footer(
        list(names),
        [key for key in strings if key in few or key == TAG],
        filtered,
        starts,
        times[np.array(starts[1:]) - 1].tolist(),
    )
    encodings = {key: _encoding(key, key in filtered) for key in names if key not in few}
    prose = [key for key in encodings if encodings[key] == "PLAIN" and _is_prose(table.column(key))]
    schema = _block(table.slice(0, 0), names).schema
    with pq.ParquetWriter(
        path,
        schema.with_metadata({_FOOTER: msgspec.json.encode(footer)}),
        compression="zstd",
        compression_level={leaves[key]: 6 if compact and key in prose else 1 for key in names},
        use_dictionary=[leaves[key] for key in few],
        column_encoding={leaves[key]: encoding for key, encoding in encodings.items()},
        bloom_filter_options={names[key]: {"ndv": block_rows, "fpp": 0.001} for key in filtered},
        write_statistics=False,
        write_page_checksum=True,
    ) as writer:
        for start in starts[:-1]:
            writer.write_table(_block(table.slice(start, start + block_rows), names))


def _distinct_share(column: Column) -> float:
    sample = column.values[:_SAMPLE_ROWS]
    return len(sample.unique()) / len(sample)


def _is_in_every_block(column: Column, starts: list[int]) -> bool:
    return column.rows is None or bool(np.diff(np.searchsorted(column.rows, starts)).all())


def _few_values(key: Key) -> float:
    """The share of distinct values below which a dictionary is the smallest encoding."""
    if key in (TIME, OFFSET):
        return 0
    return 0.1 if key.kind is Kind.INT else 0.5


def _is_prose(column: Column) -> bool:
    return bool(column.values.nbytes >= (_PROSE_BYTES + 4) * len(column))


def _encoding(key: Key, is_identifier: bool) -> str:
    if key in (TIME, LOG, OFFSET):
        return "DELTA_BINARY_PACKED"
    if key.kind is Kind.INT and key.part in (Part.RECORD, Part.SPILLED_VALUE):
        return "BYTE_STREAM_SPLIT"
    return "DELTA_LENGTH_BYTE_ARRAY" if is_identifier else "PLAIN"


def _block(table: Table, names: dict[Key, str]) -> pa.Table:
    return pa.table(
        {name: _dense(key, table.column(key), table.count) for key, name in names.items()}
    )


def _dense(key: Key, column: Column, count: int) -> pa.Array:
    values = column.plain()
    if key.is_spilled:
        offsets = np.searchsorted(column.row_numbers(), np.arange(count + 1)).astype(np.int32)
        return pa.ListArray.from_arrays(offsets, values)
    if column.rows is None or len(column) == count:
        return values
    if not len(column):
        return pa.nulls(count, values.type)
    positions = np.full(count, -1, np.int32)
    positions[column.rows] = np.arange(len(column))
    return values.take(pa.array(positions, mask=positions < 0))


class ParquetFile:
    """Holds no descriptor between reads, so a deleted file frees its space at once."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self._metadata = pq.read_metadata(path)
            self.footer = msgspec.json.decode(self._metadata.metadata[_FOOTER], type=Footer)
        except (OSError, ValueError, KeyError) as error:
            raise self._damaged(error) from None
        self.numbers = {key: number for number, key in enumerate(self.footer.keys)}
        self.directory = Directory(self.footer.keys)
        self._coded = {self.numbers[key] for key in self.footer.coded}

    @property
    def nbytes(self) -> int:
        """Roughly what the parsed footer takes in memory."""
        return 10 * int(self._metadata.serialized_size)

    def read(
        self, keys: Sequence[Key], blocks: range, *, coded: bool = True, only_row: int | None = None
    ) -> list[Column]:
        """With `coded`, strings with few values come dictionary encoded. Tags always do."""
        numbers = [self.numbers[key] for key in keys]
        dictionaries = [
            n for n in numbers if n in self._coded and (coded or n == self.numbers[TAG])
        ]
        try:
            with pa.OSFile(str(self.path)) as file:
                reader = pq.ParquetReader()
                reader.open(
                    file,
                    metadata=self._metadata,
                    read_dictionary=dictionaries,
                    page_checksum_verification=True,
                )
                table = reader.read_row_groups(list(blocks), numbers, use_threads=len(keys) > 3)
        except (OSError, pa.ArrowInvalid) as error:
            raise self._damaged(error) from None
        if only_row is not None:
            table = table.slice(only_row, 1)
        return [_sparse(table[f"c{number}"]) for number in numbers]

    def bloom_filters(self, key: Key) -> bloom.Filters:
        """For a key among `footer.filtered`."""
        groups = map(self._metadata.row_group, range(self._metadata.num_row_groups))
        chunks = (group.column(self.numbers[key]) for group in groups)
        extents = [(chunk.bloom_filter_offset, chunk.bloom_filter_length) for chunk in chunks]
        try:
            return bloom.Filters.read(self.path, extents)
        except (OSError, ValueError) as error:
            raise self._damaged(error) from None

    def _damaged(self, error: Exception) -> ShardUnavailable:
        return ShardUnavailable(f"the segment {self.path} cannot be read: {error}")


def _sparse(chunks: Any) -> Column:
    array = chunks.chunk(0) if chunks.num_chunks == 1 else chunks.combine_chunks()
    if pa.types.is_list(array.type):
        return Column(array.flatten(), pc.list_parent_indices(array).to_numpy().astype(np.int32))
    if not array.null_count:
        return Column(array)
    rows = np.flatnonzero(to_mask(array.is_valid())).astype(np.int32)
    return Column(array.drop_null(), rows)
