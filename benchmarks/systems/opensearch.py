"""OpenSearch: one node, one shard, no replica, a 2 GB heap and no plugins.

`message` is text and the other strings are keywords. The translog keeps its default, a sync before
each reply. The request and query caches are off. Percentiles use HDR histograms of two significant
digits, which are within 1%, as droonga-py's are, and faster than the default t-digest.
"""

import json
import os
import pwd
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from benchmarks.answers import NEWEST, PHRASE, TOP, WORD
from benchmarks.errors import BenchmarkError
from benchmarks.process import Server
from benchmarks.systems.base import Query, System
from benchmarks.wire import HOST, JSON_LINES, free_ports, post_chunks
from benchmarks.workload import SERVICES

_INDEX = {
    "settings": {
        "number_of_shards": 1,
        "number_of_replicas": 0,
        "requests.cache.enable": False,
        "queries.cache.enabled": False,
    },
    "mappings": {
        "dynamic_templates": [
            {"strings": {"match_mapping_type": "string", "mapping": {"type": "keyword"}}}
        ],
        "properties": {
            "time": {"type": "date", "format": "epoch_millis"},
            "message": {"type": "text"},
            "latency_ms": {"type": "double"},  # the default, float, would change the averages
        },
    },
}
_BY_SERVICE = {"terms": {"field": "service", "size": len(SERVICES)}}
_SCRIPTED = {  # on doc values, its fastest way to a field
    "init_script": "state.totals = new HashMap()",
    "map_script": """
        String service = doc['service'].value;
        double[] total = state.totals.get(service);
        if (total == null) { total = new double[1]; state.totals.put(service, total) }
        total[0] += doc['latency_ms'].value""",
    "combine_script": """
        Map totals = new HashMap();
        for (entry in state.totals.entrySet()) { totals.put(entry.getKey(), entry.getValue()[0]) }
        return totals""",
    "reduce_script": """
        Map totals = new HashMap();
        for (part in states) { if (part != null) { for (entry in part.entrySet()) {
            totals.put(entry.getKey(), totals.getOrDefault(entry.getKey(), 0.0) + entry.getValue())
        } } }
        return totals""",
}


class OpenSearch(System):
    name = "OpenSearch"
    health_path = "/_cluster/health?wait_for_status=green"

    def __init__(self, folder: Path, install: Path) -> None:
        """`install` is an unpacked distribution, a conda prefix, or either one's launcher."""
        port, self._transport_port = free_ports(2)
        super().__init__(folder, port)
        launcher = install / "bin" / "opensearch" if install.is_dir() else install
        if not launcher.is_file():
            raise BenchmarkError(f"there is no OpenSearch at {install}")
        original = launcher.resolve().parents[1]
        self._java = _bundled_java(original)

        # It writes into its own home, so it gets a copy.
        self._home = folder / "home"
        for part in ("agent", "bin", "config", "lib", "modules"):
            if (original / part).exists():
                shutil.copytree(original / part, self._home / part)
        for part in ("logs", "plugins", "tmp"):
            (self._home / part).mkdir()
        (self._home / "config" / "opensearch.yml").write_text(json.dumps(self._settings()))

        # It refuses to run as root.
        self._user = pwd.getpwnam("nobody") if os.geteuid() == 0 else None
        if self._user:
            for path in (folder, *folder.rglob("*")):
                os.chown(path, self._user.pw_uid, self._user.pw_gid)

    def _settings(self) -> dict[str, object]:
        return {
            "discovery.type": "single-node",
            "network.host": HOST,
            "http.port": self.port,
            "transport.port": self._transport_port,
            "path.data": str(self.data),
            "cluster.routing.allocation.disk.threshold_enabled": False,
        }

    def launch(self) -> Server:
        env = {
            "PATH": os.environ["PATH"],
            "OPENSEARCH_JAVA_HOME": self._java,
            "OPENSEARCH_JAVA_OPTS": "-Xms2g -Xmx2g",
            "OPENSEARCH_TMPDIR": str(self._home / "tmp"),
        }
        command = [self._home / "bin" / "opensearch"]
        return Server(command, env, self.folder / "server.log", self._user)

    def version(self) -> str:
        return str(self.http.call("/")["version"]["number"])

    def create_schema(self) -> None:
        self.http.call("/logs", _INDEX, method="PUT")

    def send(self, chunks: Iterator[bytes]) -> None:
        path = "/logs/_bulk?filter_path=errors"  # spares both sides a status for each event
        post_chunks(self.port, path, JSON_LINES, chunks, accepted=lambda r: not r["errors"])
        self.http.call("/logs/_refresh", method="POST")  # rather than wait for the timer

    def count(self, word: str | None) -> int:
        query = {"match": {"message": word}} if word else {"match_all": {}}
        return int(self.http.call("/logs/_count", {"query": query})["count"])

    def idle(self) -> bool:
        return not self.http.call("/logs/_stats/merge")["_all"]["total"]["merges"]["current"]

    def flush(self) -> None:
        # Otherwise the translog, and segments already merged away, would count as its size.
        self.http.call("/logs/_flush", method="POST")

    @contextmanager
    def latency_by_service(self) -> Iterator[Mapping[str, Callable[[], dict[str, float]]]]:
        body = {"size": 0, "track_total_hits": False, "aggs": {"a": {"scripted_metric": _SCRIPTED}}}

        def run() -> dict[str, float]:
            return dict(self.http.call("/logs/_search", body)["aggregations"]["a"]["value"])

        yield {"scripted metric": run}

    def queries(self, needle: str) -> dict[str, Query]:
        average = {"avg": {"field": "latency_ms"}}
        hours = {"date_histogram": {"field": "time", "fixed_interval": "1h"}}
        hdr = {"number_of_significant_value_digits": 2}
        p95 = {"percentiles": {"field": "latency_ms", "percents": [95], "hdr": hdr}}
        return {
            "needle": _search({"query": _filter({"term": {"trace_id": needle}})}, _trace_ids),
            "word": _text_search({"match": {"message": WORD}}),
            "phrase": _text_search({"match_phrase": {"message": PHRASE}}),
            "group": _aggregate(
                _BY_SERVICE | {"aggs": {"latency": average}},
                lambda rows: {r["key"]: [r["doc_count"], r["latency"]["value"]] for r in rows},
            ),
            "histogram": _aggregate(
                hours | {"aggs": {"services": _BY_SERVICE}},
                lambda rows: [
                    [hour["key"] // 1000, service["key"], service["doc_count"]]
                    for hour in rows
                    for service in hour["services"]["buckets"]
                ],
                query=_filter({"range": {"status": {"gte": 500}}}),
            ),
            "top_users": _aggregate(
                # Segments are searched in slices, each of which keeps only `shard_size` terms.
                {"terms": {"field": "user_id", "size": TOP, "shard_size": 100}},
                lambda rows: [[row["key"], row["doc_count"]] for row in rows],
            ),
            "p95": _aggregate(
                _BY_SERVICE | {"aggs": {"latency": p95}},
                lambda rows: {row["key"]: row["latency"]["values"]["95.0"] for row in rows},
            ),
        }


def _bundled_java(home: Path) -> str:
    """A distribution's own JDK, a conda prefix's, or else the caller's."""
    for java in (home / "jdk", home.parent.parent / "lib" / "jvm"):
        if (java / "bin" / "java").exists():
            return str(java)
    return os.environ.get("JAVA_HOME", "")


def _filter(query: dict[str, Any]) -> dict[str, Any]:
    return {"bool": {"filter": query}}  # no scores are computed


def _search(body: dict[str, Any], read: Callable[[Any], Any]) -> Query:
    return Query("/logs/_search", json.dumps(body).encode(), read)


def _text_search(query: dict[str, Any]) -> Query:
    body = {
        "query": _filter(query),
        "size": NEWEST,
        "sort": {"time": "desc"},
        "track_total_hits": True,
    }
    return _search(body, lambda reply: [reply["hits"]["total"]["value"], _trace_ids(reply)])


def _aggregate(rows: dict[str, Any], read: Callable[[Any], Any], **more: object) -> Query:
    body = {"size": 0, "track_total_hits": False, "aggs": {"rows": rows}, **more}
    return _search(body, lambda reply: read(reply["aggregations"]["rows"]["buckets"]))


def _trace_ids(reply: Any) -> list[str]:
    return [hit["_source"]["trace_id"] for hit in reply["hits"]["hits"]]
