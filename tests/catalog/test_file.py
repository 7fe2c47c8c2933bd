"""A faulty catalog is refused with its line and a cause; a sound one is read as it was meant."""

from pathlib import Path

import pytest

from droonga_py.catalog.schema import DEFAULT_CATALOG, Dataset, Partition
from droonga_py.model.errors import CatalogError
from droonga_py.node.check import check_catalog

SOUND = """\
datasets:
  logs:
    partition:
      time: 1d
routes:
  - match: "**"
    dataset: logs
"""


def edited(old, new):
    assert old in SOUND
    return SOUND.replace(old, new, 1)


def in_dataset(line):
    """SOUND with a further key of the dataset, on line 5."""
    return edited("routes:", f"    {line}\nroutes:")


def matching(pattern):
    return edited('"**"', pattern)


def bomb(leaf):
    levels = (f"&a{n + 1} [{', '.join([f'*a{n}'] * 9)}]" for n in range(9))
    return f"{SOUND}plugins: [&a0 {leaf}, {', '.join(levels)}]\n"


UNSUPPORTED = "this release does not support"
FAULTS = {
    "empty": ("# nothing yet\n", 1, "the file is empty"),
    "not a mapping": ("- logs\n", 1, "expected keys and values, got a list"),
    "unknown at the top": (edited("routes", "route"), 5, "did you mean 'routes'?"),
    "unknown in a dataset": (edited("partition", "partiton"), 3, "did you mean 'partition'?"),
    "unknown in a partition": (edited("time", "Time"), 4, "did you mean 'time'?"),
    "unknown and blank": (in_dataset("txet:"), 5, "datasets.logs.txet: unknown key"),
    "indented too little": (edited("    partition", "  partition"), 4, "unknown key"),
    "repeated dataset": (edited("routes:", "  logs: {}\nroutes:"), 5, "this key is repeated"),
    "repeated section": (SOUND + "routes: []\n", 8, "this key is repeated"),
    "text for a number": (edited("time: 1d", "shards: four"), 4, "expected a whole number"),
    "no shards": (edited("time: 1d", "shards: 0"), 4, ">= 1"),
    "text for a list": (in_dataset("text: message"), 5, "expected a list, got text"),
    "list for a dataset": ("datasets:\n  logs: []\n", 2, "expected keys and values"),
    "mapping for a list": (edited("  - match", "    match"), 5, "expected a list"),
    "unknown choice": (in_dataset("on_error: drop"), 5, "the choices are reason, whole"),
    "no-break space": (edited("time: ", "time:\xa0"), 3, "line 4 holds a no-break space"),
    "duration without a unit": (edited("1d", "86400"), 4, "is not a duration such as"),
    "duration in months": (edited("1d", "1M"), 4, "is not a duration such as"),
    "hash of the tag": (edited("time: 1d", "hash: _tag"), 4, "not the name of a field"),
    "reserved name": (edited("logs:", "_errors:"), 2, "a name starts with a letter"),
    "path for a name": (edited("logs:", "../logs:"), 2, "a name starts with a letter"),
    "open brace": (matching('"a.{b,c"'), 6, "a brace has no partner"),
    "commas": (matching("a, b"), 6, "separate patterns with spaces"),
    "bad expression": (matching("/a(/"), 6, "invalid regular expression"),
    "huge repeat": (matching("/a{99999999999999999999}/"), 6, "invalid regular expression"),
    "empty pattern": (matching('""'), 6, "the pattern is empty"),
    "pattern bomb": (matching(f'"{"{a,b}" * 30}"'), 6, "more than 1024 alternatives"),
    "curly quotes": (matching("“**”"), 6, "type straight ones"),
    "unquoted stars": (matching("**"), 6, "in quotes"),
    "unquoted star": (matching("*.log"), 6, "in quotes"),
    "unquoted braces": (matching("{a,b}.**"), 6, "in quotes"),
    "unknown dataset": (edited("dataset: logs", "dataset: log"), 7, "did you mean 'logs'?"),
    "no dataset": (edited("    dataset: logs\n", ""), 6, "missing the key `dataset`"),
    "blank route": (SOUND + "  -\n", 8, "got nothing"),
    "tab": (edited("      time", "\ttime"), 4, "indent with spaces, not tabs"),
    "open quote": (matching('"**'), 6, "quoted scalar"),
    "open bracket": (in_dataset("text: [a, b"), 5, "expected ',' or ']'"),
    "two documents": (SOUND + "---\n" + SOUND, 8, "another document"),
    "YAML tag": (edited("1d", "!env SPAN"), 4, "YAML tags such as !env"),
    "not UTF-8": (SOUND.encode() + b"# caf\xe9\n", 8, "not UTF-8"),
    "alias loop": (SOUND + "inputs: &a {more: *a}\n", 8, "an alias holds itself"),
    "alias bomb": (bomb("x"), 8, "too many values"),
    "alias bomb of text": (f"plugins: [&a {'x' * 50_000}{', *a' * 2000}]", 1, "too many values"),
    "deep nesting": ("plugins: " + "[" * 600, 1, "nested too deep"),
    "key": (in_dataset("key: id"), 3, "by its key alone"),
    "adapters": (in_dataset("adapters: [redcat]"), 5, "did you mean 'redact'"),
    "retention": (in_dataset("retention: {age: 30d}"), 5, UNSUPPORTED),
    "mirrors": (in_dataset("mirrors: 1"), 5, "this must be 0"),
    "adapters on a route": (SOUND + "    adapters: [parse]\n", 8, "missing the key `format`"),
    "handle": (SOUND + "    handle: {type: paid}\n", 8, "missing the key `dataset`"),
    "missing plugins": (SOUND + "plugins: [nowhere]\n", 8, "neither a folder nor a Python file"),
    "impossible path": (SOUND + 'plugins: ["a\\0b"]\n', 8, "a path cannot be followed"),
    "blank input": (SOUND + "inputs:\n  more:\n", 8, "got nothing"),
    "unknown input": (SOUND + "inputs:\n  more:\n    type: htp\n", 10, "did you mean 'http'?"),
    "no address": (SOUND + "inputs:\n  more: {type: http}\n", 9, "missing the key `listen`"),
    "bad address": (SOUND + "inputs:\n a:\n  type: http\n  listen: 80\n", 11, "not an address"),
    "unknown setting": (SOUND + "outputs:\n a:\n  type: forward\n  servr: x\n", 11, "'server'?"),
}


@pytest.fixture
def read(tmp_path):
    def read(content):
        path = tmp_path / "catalog.yaml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return check_catalog(path)

    return read


@pytest.mark.parametrize(("content", "line", "cause"), FAULTS.values(), ids=FAULTS)
def test_a_fault_is_refused_with_its_line_and_cause(read, content, line, cause):
    with pytest.raises(CatalogError) as refusal:
        read(content)
    assert f"catalog.yaml, line {line}: " in str(refusal.value)
    assert cause in str(refusal.value)


SPELLINGS = {
    "CRLF and BOM": "\ufeff" + SOUND.replace("\n", "\r\n"),
    "UTF-16": SOUND.encode("utf-16"),
    "markers": f"---\n{SOUND}...\n",
    "blank sections": SOUND + "inputs:\noutputs:\nplugins:\n",
    "blank keys": edited("time: 1d", "time: 1d\n      hash:\n    text:"),
    "no mirrors": in_dataset("mirrors: 0"),
    "JSON": '{"datasets": {"logs": {"partition": {"time": "1d"}}},'
    ' "routes": [{"match": "**", "dataset": "logs"}]}',
}


@pytest.mark.parametrize("content", SPELLINGS.values(), ids=SPELLINGS)
def test_other_spellings_mean_the_same(read, content):
    assert read(content) == DEFAULT_CATALOG


def test_names_that_look_like_other_types_stay_names(read):
    catalog = read("datasets: {2026: {partition: {hash: no}, text: [on, 010]}, off: }")
    assert catalog.datasets == {
        "2026": Dataset(Partition(hash="no"), text=("on", "010")),
        "off": Dataset(),
    }


def test_own_keys_win_over_merged_ones_and_earlier_merges_over_later(read):
    catalog = read("""
        datasets:
          a: &a {text: [a], on_error: reason}
          b: &b {text: [b], partition: {shards: 2}}
          c: {<<: [*a, *b], on_error: whole}
    """)
    assert catalog.datasets["c"] == Dataset(Partition(shards=2), text=("a",))


def test_the_shipped_catalog_routes_as_a_node_without_one_does():
    catalog = check_catalog(Path(__file__).parents[2] / "catalog.yaml")
    assert (catalog.datasets, catalog.routes) == (DEFAULT_CATALOG.datasets, DEFAULT_CATALOG.routes)
