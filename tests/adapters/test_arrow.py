"""The Arrow form of an adapter changes what it says it changes, and nothing else."""

import copy

import pyarrow as pa
import pyarrow.compute as pc
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from droonga_py import DROP, Event
from droonga_py.model.events import Batch
from droonga_py.model.values import pack, unpack
from droonga_py.runtime.arrow_batches import adapt_batch
from droonga_py.runtime.arrow_entries import adapt_packed
from tests.queries import strategies
from tests.store.test_round_trip import exact


def events_of(*records):
    return [Event(number + 1, "app", copy.deepcopy(one)) for number, one in enumerate(records)]


def adapted(call, *records, fields=None):
    return [event.record for event in adapt_batch(call, fields, events_of(*records))]


def replaced(batch, name, column):
    return batch.set_column(batch.schema.get_field_index(name), name, column)


@given(
    st.lists(strategies.records, min_size=1, max_size=8),
    st.sampled_from([None, ["a", "a.b", "absent"], ["a:int", "b:float", "msg:text", "A:bool"]]),
    st.data(),
)
def test_what_is_not_changed_stays_as_sent(records, fields, data):
    rows = data.draw(st.lists(st.integers(0, len(records) - 1), max_size=10))

    def call(batch):
        taken = pa.Table.from_batches([batch]).take(pa.array(rows, pa.int64()))
        return taken.append_column("new", pa.array(range(len(rows)), pa.int64()))

    expected = [{**records[row], "new": number} for number, row in enumerate(rows)]
    assert repr(adapted(call, *records, fields=fields)) == repr(expected)  # 1 is not 1.0 or True


@pytest.mark.parametrize(
    ("field", "values", "type", "shown"),
    [
        ("x", [1, None], pa.int64(), [1, None]),
        ("x", [1, 2.5, float("nan")], pa.float64(), [1.0, 2.5, None]),
        ("x", [200, "502", True], pa.string(), ["200", "502", "true"]),
        ("x", [["a"], []], pa.list_(pa.string()), [["a"], []]),
        ("x", [[1, "a"], {"b": 1}], pa.string(), ['[1,"a"]', '{"b":1}']),
        ("x", [None], pa.null(), [None]),
        ("x:int", [200, "502", "-", 2.5, 2**64 - 1], pa.int64(), [200, 502, None, None, None]),
        ("x:text", [None], pa.string(), [None]),
    ],
)
def test_the_type_of_a_column(field, values, type, shown):
    seen = []
    adapted(seen.append, *({"x": value} for value in values), fields=[field])
    assert seen[0].schema.names == ["_time", "_tag", "_row", "x"]
    assert (seen[0]["x"].type, seen[0]["x"].to_pylist()) == (type, shown)


def test_only_changed_cells_are_written():
    def call(batch):
        return replaced(batch, "a.b", pc.replace_substring(batch["a.b"], "x", "y"))

    assert adapted(call, {"a": {"b": "x"}}, {"a.b": "x"}, {"a": {"b": 7}}, {"a": {"b": None}}) == [
        *({"a": {"b": "y"}}, {"a.b": "y"}, {"a": {"b": 7}}, {"a": {"b": None}})
    ]


def test_a_null_or_a_dropped_column_removes_the_field():
    def call(batch):
        return replaced(batch, "a", pa.array([None, 2])).drop_columns(["b"])

    assert adapted(call, {"a": 1, "b": None, "c": 1}, {"a": 2, "b": 3}) == [{"c": 1}, {"a": 2}]


def test_a_renamed_column_keeps_its_values():
    records = adapted(lambda batch: batch.rename_columns({"a": "b.c"}), {"a": 1}, {"a": [{}]}, {})
    assert records == [{"b": {"c": 1}}, {"b": {"c": [{}]}}, {}]


def test_times_tags_and_new_rows():
    def call(batch):
        batch = replaced(batch, "_tag", pa.array(["other"]))
        extra = pa.table({"_time": [9], "_tag": ["new"], "n": [5]})
        return pa.concat_tables([pa.table(batch), extra], promote_options="default")

    assert adapt_batch(call, None, events_of({"a": 1})) == [
        *(Event(1, "other", {"a": 1}), Event(9, "new", {"n": 5}))
    ]
    assert adapted(lambda _: DROP, {}) == []


@pytest.mark.parametrize(
    ("call", "problem"),
    [
        (lambda batch: 7, "not int"),
        (lambda batch: batch.select(["a"]), "keep the column _row"),
        (lambda b: replaced(b.drop_columns(["a"]), "_time", pa.nulls(1)), "null in the column"),
        (lambda b: replaced(b.drop_columns(["a"]), "_row", pa.array([-1])), "out of bounds"),
    ],
)
def test_a_faulty_result_changes_nothing(call, problem):
    events = events_of({"a": 1})
    with pytest.raises(Exception, match=problem):
        adapt_batch(call, None, events)
    assert events == events_of({"a": 1})


EDITS = [
    lambda batch: None,
    lambda batch: DROP,
    lambda batch: batch.filter(pc.is_valid(batch["a"])),
    lambda batch: batch.append_column("user", batch["_time"]),
    lambda batch: batch.append_column("b.new", batch["_tag"]).slice(1),
    lambda batch: batch.drop_columns(["a.b"]),
    lambda batch: batch.rename_columns({"a": "msg"}),
    lambda batch: replaced(batch, "a", pc.is_null(batch["a"])),
]


@given(st.lists(strategies.records, min_size=1, max_size=8), st.sampled_from(EDITS))
def test_the_quick_way_on_packed_entries_gives_the_same(records, edit):
    entries = [pack([number + 1, record]) for number, record in enumerate(records)]
    batch = Batch([], b"").holding(["app"] * len(records), entries)
    events = [Event(n * 10**9, "app", unpack(pack(one))) for n, one in enumerate(records, 1)]
    try:
        quick = adapt_packed(edit, ["a", "a.b"], batch)
    except ValueError:  # nested deeper than the quick decoder follows
        assume(False)
    expected = [[e.time // 10**9, e.record] for e in adapt_batch(edit, ["a", "a.b"], events)]
    assert [exact(unpack(bytes(entry))) for entry in quick.split()] == exact(expected)
