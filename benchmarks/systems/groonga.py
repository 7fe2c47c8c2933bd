"""Groonga: its built-in HTTP server, with `message` and `trace_id` indexed as events arrive.

Strings that repeat are reference columns, which it stores and groups fastest. It takes one writer
at a time, so it is loaded over one connection. It does not sync before it replies, it closes the
connection after each reply, and it has no percentiles. Its result cache is off.
"""

import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from benchmarks.answers import NEWEST, PHRASE, TOP, WORD
from benchmarks.process import Server
from benchmarks.systems.base import Query, System
from benchmarks.wire import HOST, JSON, free_ports, post_chunks

_REFERENCES = (
    "level", "service", "host", "method", "user_id", "client_ip",
    "k8s_namespace", "k8s_pod", "error_kind",
)  # fmt: skip
_COLUMNS = {
    "time": "Time",
    "path": "ShortText",
    "status": "UInt16",
    "latency_ms": "Float",
    "bytes": "UInt32",
    "trace_id": "ShortText",
    "message": "ShortText",
    "error_retryable": "Bool",
} | {name: f"{name}_values" for name in _REFERENCES}


class Groonga(System):
    name = "Groonga"
    health_path = "/d/status"

    def __init__(self, folder: Path, program: Path) -> None:
        super().__init__(folder, *free_ports(1))
        self._program = program
        self.data.mkdir()

    def launch(self) -> Server:
        command: list[str | Path] = [
            self._program, "-s", "--protocol", "http",
            "--bind-address", HOST,
            "--port", str(self.port),
            "--cache-limit", "0",
            "--log-path", self.folder / "groonga.log",
            "-n", self.data / "db",
        ]  # fmt: skip
        # Its hours are those of the local zone.
        return Server(command, os.environ | {"TZ": "UTC"}, self.folder / "server.log")

    def version(self) -> str:
        return str(self._run("status")["version"])

    def create_schema(self) -> None:
        self._run("plugin_register", name="functions/time")
        for table in (*(_COLUMNS[name] for name in _REFERENCES), "traces"):
            self._run("table_create", name=table, flags="TABLE_HASH_KEY", key_type="ShortText")
        self._run(
            "table_create",
            name="words",
            flags="TABLE_PAT_KEY",
            key_type="ShortText",
            default_tokenizer="TokenBigram",  # keeps runs of letters or digits whole
            normalizer="NormalizerAuto",
        )
        self._run("table_create", name="logs", flags="TABLE_NO_KEY")
        for name, kind in _COLUMNS.items():
            self._run("column_create", table="logs", name=name, flags="COLUMN_SCALAR", type=kind)
        for table, source, flags in (
            ("words", "message", "COLUMN_INDEX|WITH_POSITION"),
            ("traces", "trace_id", "COLUMN_INDEX"),
        ):
            self._run(
                "column_create", table=table, name="index", flags=flags, type="logs", source=source
            )

    def send(self, chunks: Iterator[bytes]) -> None:
        path = _path("load", table="logs")
        post_chunks(self.port, path, JSON, chunks, connections=1, accepted=lambda r: not r[0][0])

    def count(self, word: str | None) -> int:
        search = {"match_columns": "message", "query": word} if word else {}
        return int(self._run("select", table="logs", limit=0, **search)[0][0][0])

    def flush(self) -> None:
        self._run("io_flush")

    def queries(self, needle: str) -> dict[str, Query]:
        hour = {
            "columns[hour].stage": "filtered",
            "columns[hour].type": "Time",
            "columns[hour].value": "time_classify_hour(time)",
        }
        return {
            "needle": _select(_trace_ids, filter=f'trace_id == "{needle}"'),
            "word": _text_search(WORD),
            "phrase": _text_search(f'"{PHRASE}"'),
            "group": _drilldown(
                {
                    "keys": "service",
                    "calc_types": "AVG",
                    "calc_target": "latency_ms",
                    "output_columns": "_key,_nsubrecs,_avg",
                },
                lambda rows: {service: values for service, *values in rows},
            ),
            "histogram": _drilldown(
                {"keys": "hour,service", "output_columns": "_value.hour,_value.service,_nsubrecs"},
                list,
                filter="status >= 500",
                **hour,
            ),
            "top_users": _drilldown(
                {
                    "keys": "user_id",
                    "sort_keys": "-_nsubrecs",
                    "limit": TOP,
                    "output_columns": "_key,_nsubrecs",
                },
                list,
            ),
        }

    def _run(self, command: str, /, **arguments: object) -> Any:
        _header, body = self.http.call(_path(command, **arguments))
        return body


def _path(command: str, /, **arguments: object) -> str:
    return f"/d/{command}?{urlencode(arguments)}"


def _select(read: Callable[[Any], Any], **arguments: object) -> Query:
    path = _path("select", table="logs", cache="no", **arguments)
    return Query(path, None, lambda reply: read(reply[1]))


def _text_search(query: str) -> Query:
    return _select(
        lambda body: [body[0][0][0], _trace_ids(body)],
        match_columns="message",
        query=query,
        sort_keys="-time",
        limit=NEWEST,
    )


def _drilldown(settings: dict[str, object], read: Callable[[Any], Any], **more: object) -> Query:
    named = {f"drilldowns[rows].{key}": value for key, value in ({"limit": -1} | settings).items()}
    return _select(lambda body: read(body[1]["rows"][2:]), limit=0, **named, **more)


def _trace_ids(body: Any) -> list[str]:
    _count, columns, *rows = body[0]
    position = [name for name, _type in columns].index("trace_id")
    return [row[position] for row in rows]
