"""Puts records together again from their leaves."""

from typing import Any

import msgspec

from droonga_py.columns.column import Column, Kind, Part, spill_keys
from droonga_py.columns.frame import Frame, has_path
from droonga_py.model.values import Record, unpack

_FEW = 8  # values, for which Arrow's scalars cost less than its kernels
_decode_path = msgspec.json.Decoder(list[str]).decode


def records_of(frame: Frame) -> list[Record]:
    records: list[Record] = [{} for _ in range(frame.count)]
    for key in frame.keys:
        if key.part is Part.RECORD:
            column = frame.column(key)
            *parents, last = key.path
            for row, value in zip(
                column.row_numbers().tolist(), _values(key.kind, column), strict=True
            ):
                (_descend(records[row], parents) if parents else records[row])[last] = value
    for kind in frame.spilled_kinds:
        _, paths, values = map(frame.column, spill_keys(kind))
        structural = has_path(paths)
        paths, values = paths.where(structural), values.where(structural)
        leaves = paths.row_numbers().tolist(), paths.plain().to_pylist(), _values(kind, values)
        for row, path, value in zip(*leaves, strict=True):
            *parents, last = _decode_path(path)
            _descend(records[row], parents)[last] = value
    return records


def _values(kind: Kind, column: Column) -> list[Any]:
    values: list[Any]
    if len(column) < _FEW:
        values = column.values.to_pylist()
    else:
        values = column.plain().to_numpy(zero_copy_only=False).tolist()
    return list(map(unpack, values)) if kind is Kind.PACKED else values


def _descend(record: Record, keys: list[str]) -> Record:
    for key in keys:
        record = record.setdefault(key, {})
    return record
