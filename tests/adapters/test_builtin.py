"""The built-in adapters other than parse, and the refusal of faulty settings."""

import json
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from droonga_py.model.errors import CatalogError
from tests.adapters.running import adapt, adapted, configured
from tests.queries import model, strategies

HIDDEN = "[REDACTED]"


@given(st.lists(strategies.records, max_size=12), strategies.queries)
def test_keep_and_drop_agree_with_the_model(records, query):
    settings = json.dumps({"query": model.spell(query) or "*"})
    matched = [model.matches(query, model.Event(0, "app", record)) for record in records]
    for name, wanted in [("keep", True), ("drop", False)]:
        expected = [one for one, match in zip(records, matched, strict=True) if match == wanted]
        assert repr([event.record for event in adapt(name, settings, *records)]) == repr(expected)


def test_a_filter_sees_odd_values_as_they_will_be_stored():
    assert len(adapt("keep", 'query: a:x OR "1":y', {"a": ("x",)}, {1: b"y"}, {"a": 2**70})) == 2


@pytest.mark.parametrize(
    ("name", "settings", "before", "after"),
    [
        ("set", "fields: {a.b: 1, c.d: x, e.f: y}", {"c.d": 0, "e": 5},
         {"c.d": "x", "e": 5, "a": {"b": "1"}, "e.f": "y"}),
        ("set", "{fields: {a: 1, b: no, c: '[1]'}, types: {a: float, b: bool, c: json}}", {},
         {"a": 1.0, "b": False, "c": [1]}),
        ("set", "{fields: {a: x, b: x}, overwrite: false}", {"a": None}, {"a": None, "b": "x"}),
        ("rename", "fields: {a: b, b: a, c.d: e, f: g}", {"a": 1, "b": None, "c": {"d": 2}},
         {"c": {}, "b": 1, "a": None, "e": 2}),
        ("remove", "fields: [a.b, c, d]", {"a.b": 1, "a": [{"b": 1, "c": 2}, 3], "c": {}},
         {"a": [{"c": 2}, 3]}),
        ("redact", "{}", {"a": [{"X-Api-Key": 1, "tokens": 2}], "db_password": {"x": 1}},
         {"a": [{"X-Api-Key": HIDDEN, "tokens": 2}], "db_password": HIDDEN}),
        ("redact", "{fields: [SSN, user.name], defaults: false, replacement: x}",
         {"a": {"ssn": 1, "user": {"name": 2}}, "name": 3, "token": "token=4"},
         {"a": {"ssn": "x", "user": {"name": "x"}}, "name": 3, "token": "token=4"}),
        ("redact", r"patterns: ['pin (?<secret>\d+)', 'x+']", {"a": ["pin 12 xx", b"\xff token=1"]},
         {"a": [f"pin {HIDDEN} {HIDDEN}", b"\xff token=[REDACTED]"]}),
    ],
)  # fmt: skip
def test_changes(name, settings, before, after):
    assert repr(adapted(name, settings, before)) == repr(after)


def test_events_do_not_share_a_value_that_was_set():
    one, other = adapt("set", "fields: {a: [x]}", {}, {})
    assert one.record["a"] is not other.record["a"]


@pytest.mark.parametrize(
    "marked",
    [
        "GET /?access_token=«abc»&page=2",
        '{"password": "«two \\" words»", "user": "ann"}',
        '{\\"apiKey\\":\\"«abc»\\"}',
        "Authorization: «Basic YTpi»",
        'Authorization: «Digest username="ann", response="abc"»',
        'Cookie: «theme="dark"; sid=abc»',
        '["Authorization: «Basic YQ==»", "Accept: */*"]',
        "authorization=«Basic YTpi» user=ann",
        "authorization=«Basic YQ==» user=ann",
        "token=«basic» user=ann",
        '{"Authorization":«["Basic YTpi"]»,"Accept":["*/*"]}',
        "map[Authorization:«[Basic YTpi]» Accept:[*/*]]",
        '{"credentials": «{"a": ["x]"], "b": {"c": "y"}}», "user": "ann"}',
        '{"credentials": «{"cut": "short»',
        'Parameters: {"password"=>"«abc»", :token => "«abc»"}',
        "password : «abc» secret:\t«abc» API Key: «abc»",
        "password=b'«abc»' token=«a'bc» user='ann'",
        "user[password]=«abc»&user%5Bpassword%5D=«abc»&next=%2F%3Ftoken%3D«abc»",
        r"{\x22password\x22:\x22«abc»\x22}",
        "sent Bearer «abcdefgh.123» twice",
        "postgres://ann:«p@ss»@db.example/x",
        "jwt «eyJhbGciOiJIUzI1NiJ9.e30.c2ln» and «AKIAIOSFODNN7EXAMPLE»",
        "«-----BEGIN RSA PRIVATE KEY-----\nabc\n-----END RSA PRIVATE KEY-----» read",
        "«ann@shop.example» paid with «4111 1111 1111 1111», not 4111111111111112",
        "password reset for key users:7 at http://db.example:80/a@b using a token",
    ],
)
def test_secrets_in_text(marked):
    pieces = marked.replace("»", "«").split("«")
    record = adapted("redact", "{emails: true, cards: true}", {"message": "".join(pieces)})
    assert record["message"] == HIDDEN.join(pieces[::2])


@pytest.mark.parametrize(
    ("name", "settings", "problem"),
    [
        ("parse", "format: ngnix", "did you mean 'nginx'"),
        ("parse", "format: regex", "regex needs a pattern"),
        ("parse", "{format: regex, pattern: '(?P<a>'}", "parse.pattern: .* not a regular"),
        ("parse_regex", "pattern: a+", "name a group"),
        ("parse_json", "time_feild: t", "did you mean 'time_field'"),
        ("parse_json", "time_formats: ['%Q']", "time_formats: '%Q' cannot be read"),
        ("parse_json", "time_zone: Mars/Olympus", "not a zone"),
        ("parse_json", "types: {a: integer}", "integer"),
        ("keep", "query: '(a'", "keep.query: "),
        ("drop", "query: 'a:/(/'", "drop.query: .*regular"),
        ("drop", "query: ' '", "it is empty"),
        ("set", "{fields: {a: x}, types: {a: int}}", "a is 'x', which is not int"),
        ("set", "{fields: {port: 1}, types: {prot: int}}", "did you mean 'port'"),
        ("remove", "fields: [_tag]", "not a field of the record"),
        ("rename", "{}", "missing the key `fields`"),
        ("redact", "patterns: ['a*']", "matches empty text"),
    ],
)
def test_faulty_settings_are_refused(name, settings, problem):
    with pytest.raises(CatalogError, match=problem):
        configured(name, settings)


def test_the_node_can_load_them_without_arrow():
    check = "import sys, droonga_py.builtin; sys.exit(bool({'pyarrow', 'numpy'} & {*sys.modules}))"
    subprocess.run([sys.executable, "-c", check], check=True, timeout=60)
