"""Gathers pieces of columns into one table, sorted by time."""

from collections import defaultdict

import numpy as np
import pyarrow as pa

from droonga_py.columns.column import LOG, OFFSET, TIME, Column, Key, Part, name_hash, spill_keys
from droonga_py.columns.frame import Frame, Table
from droonga_py.model.values import to_json

MAX_COLUMNS = 256  # of records' fields; the rest spill, which costs speed and nothing else


class TableBuilder:
    def __init__(self) -> None:
        self.count = 0
        self._pieces: defaultdict[Key, list[tuple[int, Column]]] = defaultdict(list)

    def add(self, key: Key, column: Column) -> None:
        """Add values for the rows after those counted so far; call `advance` when all are in."""
        self._pieces[key].append((self.count, column))

    def advance(self, count: int) -> None:
        self.count += count

    def add_frame(self, frame: Frame) -> None:
        for key in frame.keys:
            self.add(key, frame.column(key))
        self.advance(frame.count)

    def build(self) -> Table:
        """Empties the builder as it goes, so that no more than one column is held twice."""
        self._spill_sparsest()
        columns = {key: self._joined(key) for key in (OFFSET, LOG, TIME)}
        order = np.lexsort([column.numbers() for column in columns.values()])
        columns = {key: columns[key].take(order, self.count) for key in (TIME, LOG, OFFSET)}
        for key in list(self._pieces):
            columns[key] = self._joined(key).take(order, self.count)
        return Table(self.count, columns)

    def _joined(self, key: Key) -> Column:
        pieces = [Column(c.values, c.row_numbers() + base) for base, c in self._pieces.pop(key)]
        return Column.joined(pieces, self.count, repeats=key.is_spilled)

    def _spill_sparsest(self) -> None:
        keys = [key for key in self._pieces if key.part is Part.RECORD]
        keys.sort(key=lambda key: sum(len(piece) for _, piece in self._pieces[key]), reverse=True)
        for key in keys[MAX_COLUMNS:]:
            name = pa.scalar(name_hash(key.name), pa.uint64())
            path = pa.scalar(to_json(key.path).decode(), pa.large_string())
            names, paths, values = (self._pieces[spill] for spill in spill_keys(key.kind))
            for base, piece in self._pieces.pop(key):
                names.append((base, Column(pa.repeat(name, len(piece)), piece.rows)))
                paths.append((base, Column(pa.repeat(path, len(piece)), piece.rows)))
                values.append((base, piece))
