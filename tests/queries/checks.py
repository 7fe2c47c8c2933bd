"""Compares the replies of `search` and `collect` with the model's."""

import json
from collections import defaultdict

import pytest
from hypothesis import strategies as st

from droonga_py.model.times import format_time
from tests.queries import model, strategies

FUNCTIONS = ["count", "distinct", "sum", "avg", "min", "max", "stddev", "quantile"]


def draw_selection(data, events):
    """A body's query and period, and the numbers of the events that they should select."""
    query, (since, until) = data.draw(strategies.queries), data.draw(strategies.periods)
    body = {"query": model.spell(query)}
    body |= {name: format_time(at) for name, at in (("since", since), ("until", until)) if at}
    return body, [
        number
        for number, event in enumerate(events)
        if model.matches(query, event) and (since or 0) <= event.time < (until or 2**63)
    ]


def check_search(data, call, events, stored):
    """`stored` gives, in the dataset's order, each event's id and its number in `events`."""
    body, selected = draw_selection(data, events)
    order = data.draw(st.sampled_from(["newest", "oldest"]))
    direction = -1 if order == "newest" else 1
    expected = [identity for identity, number in stored if number in set(selected)]

    limit = data.draw(st.sampled_from([1 + len(events) // 5, len(events)]))
    found, page = [], {"cursor": None}
    while "cursor" in page:
        asked = {**body, "order": order, "limit": limit, "count": True, "cursor": page["cursor"]}
        page = call("search", asked)
        assert page["count"] == len(expected), body
        assert len(page["events"]) == min(limit, len(expected) - len(found))
        found += [event["id"] for event in page["events"]]
        assert ("cursor" in page) == (len(found) < len(expected))
    assert found == expected[::direction], body

    position = data.draw(st.integers(0, len(stored) - 1))
    before = [identity for identity, _ in stored[:position] if identity in expected]
    after = [identity for identity, _ in stored[position + 1 :] if identity in expected]
    around = {"id": stored[position][0], "before": 2, "after": 3}
    page = call("search", {**body, "order": order, "around": around})
    neighbours = [*before[-2:], around["id"], *after[:3]]
    assert [event["id"] for event in page["events"]] == neighbours[::direction], body


def check_collect(data, call, events):
    body, selected = draw_selection(data, events)
    by = data.draw(st.lists(strategies.names | st.just("_time:1h"), max_size=2, unique=True))
    name = data.draw(strategies.names)
    values = {f: f"{f}({name}, 0.75)" if f == "quantile" else f"{f}({name})" for f in FUNCTIONS}
    body["collect"] = {"by": by, "values": {"n": "count()", **values}}

    groups = defaultdict(list, {} if by else {(): []})
    for event in map(events.__getitem__, selected):
        hour = format_time(event.time - event.time % strategies.HOUR)
        keys = (hour if key == "_time:1h" else model.field(event, key) for key in by)
        groups[tuple(map(model.identity, keys))].append(event)

    rows = call("collect", body)["rows"]
    found = {tuple(model.identity(row[key.split(":")[0]]) for key in by): row for row in rows}
    assert len(rows) == len(found)
    assert found.keys() == groups.keys(), body
    for key, members in groups.items():
        assert found[key]["n"] == len(members)
        numbers = [model.number(model.field(event, name)) or 0 for event in members]
        rounding = 1e-12 * sum(map(abs, numbers))
        for function in FUNCTIONS:
            expected = model.aggregate(function, name, members)
            if function == "quantile" and expected is not None:
                expected = pytest.approx(expected, rel=0.01)
            elif isinstance(expected, float) and function not in ("min", "max"):
                expected = pytest.approx(expected, abs=rounding)
            elif function == "sum" and isinstance(found[key][function], str):
                assert not -(2**63) <= expected < 2**64  # what msgpack cannot hold
                expected = str(expected)
            assert found[key][function] == expected, (function, body)

    limit = data.draw(st.integers(0, 3))
    top = call("collect", {**body, "finalize": {"sort": ["-n"], "limit": limit}})["rows"]
    assert json.dumps(top) == json.dumps(sorted(rows, key=lambda row: -row["n"])[:limit])
