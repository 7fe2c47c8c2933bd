"""How `send` cuts text into events, wherever its blocks happen to end."""

import json

import pytest

from droonga_py.cli.exits import BadInput
from droonga_py.cli.sending import lines

RECORDS = [{"a": 'braces } { and a quote " and a backslash \\'}, {}, {"b": {"c": [{"d": 1}]}}]


def pieces(text):
    """Split the text whole and in small blocks, which must come to the same."""
    results = []
    for size in (len(text) + 1, 1, 7):
        blocks = (text[start : start + size] for start in range(0, len(text), size))
        results.append([p for batch in lines.split(blocks, "input") for p in batch if p.strip()])
    assert results[0] == results[1] == results[2]
    return results[0]


@pytest.mark.parametrize(
    "text",
    [
        "\n".join(map(json.dumps, RECORDS)),
        json.dumps(RECORDS),
        "\n" + json.dumps(RECORDS, indent=2) + "\n",
        json.dumps(RECORDS[:1]) + "\n" + json.dumps(RECORDS[1:]),
        "\n".join(json.dumps(record, indent=2) for record in RECORDS),
    ],
)
def test_layouts_of_json(text):
    assert [json.loads(piece) for piece in pieces(text)] == RECORDS


@pytest.mark.parametrize("text", ["", "\n\n", "[]", " [\n]\n"])
def test_nothing(text):
    assert pieces(text) == []


@pytest.mark.parametrize(
    "text",
    ["[INFO] one\n[INFO] two", "[{pid 3}] up\n  at main", "[] up", "[1, 2]", "{", "a\u2028b"],
)
def test_plain_lines_stay_whole(text):
    assert pieces(text) == text.split("\n")


@pytest.mark.parametrize(
    "rest", [', 5, {"b": 2}]', ', {"b": "cut', ', {"b": "cut\n{"c": 3}', ', {"b": {\n"c": 3']
)
def test_the_rest_of_a_broken_array_goes_as_lines(rest):
    assert pieces('[{"a": 1}' + rest) == ['{"a": 1}', *rest.split("\n")]


def test_an_endless_line_is_refused_but_a_long_array_is_not(monkeypatch):
    monkeypatch.setattr(lines, "MAX_LINE_CHARS", 100)
    assert len(pieces(json.dumps([{"n": n} for n in range(100)]))) == 100
    with pytest.raises(BadInput, match="line 2 of input is longer than"):
        list(lines.split(iter(["short\n", "x" * 60, "x" * 60]), "input"))
