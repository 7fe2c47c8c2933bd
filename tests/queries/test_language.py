"""The query language as people type it, and the faults that they make."""

import pytest

from droonga_py.model.errors import InvalidQuery
from droonga_py.model.values import pack
from droonga_py.query.parser import parse_query
from tests.stores import small_store

RECORDS = {
    "timeout": {"message": "Connection TIMEOUT calling 10.0.0.1:80", "status": 504},
    "reset": {"message": "connection reset by peer", "status": "502", "service": "cart"},
    "url": {"message": "GET https://shop.test/a?b=1 can't finish(now)", "path": "/api/v1/orders/7"},
    "japanese": {"msg": "接続がタイムアウトしました", "service": "Cart", "path": "/api/v3/"},
    "hindi": {"log": "संपर्क टूट गया at 12:30:00", "latency_ms": 15.5, "ip": "fe80::1"},
    "no text": {"event": "user_login", "k8s": {"pod": "cart-1"}, "tags": ["a b", {"id": -5}]},
    "odd keys": {"my field": 'say "hi"', "a:b": "*", "file": "C:\\new\\x", "AND": "or"},
    "emoji": {"message": "\u26a0\ufe0fWarning: 関東、京都 STRAẞE ΟΔΟΣ"},
    "long word": {"message": "x" * 70_000 + "y"},
}

FINDS = [
    ("timeout", {"timeout"}),
    ("time*", {"timeout"}),
    ("connection", {"timeout", "reset"}),
    ('"connection reset"', {"reset"}),
    ('"reset connection"', set()),
    ("connection -reset", {"timeout"}),
    ("connection NOT (reset OR timeout)", set()),
    ("connection reset OR login", {"reset", "no text"}),
    ("login OR connection AND reset", {"reset", "no text"}),
    ("connection and reset", set()),
    ("10.0.0.1:80", {"timeout"}),
    ("https://shop.test/a?b=1", {"url"}),
    ("12:30:00", {"hindi"}),
    ("can't finish(now)", {"url"}),
    ("タイムアウト", {"japanese"}),
    ("タイム*", {"japanese"}),
    ("トウア", set()),
    ("タイ*アウト", {"japanese"}),
    ("タイム*アウト", {"japanese"}),
    ("接続*しました", {"japanese"}),
    ("京都", {"emoji"}),
    ("東京", set()),
    ("*:東京", set()),
    ("関東、京都", {"emoji"}),
    ('"関東 京都 strasse"', {"emoji"}),
    ("*:οδος", {"emoji"}),
    ("warning", {"emoji"}),
    ("संपर्क", {"hindi"}),
    ("संप", set()),
    ("cart", {"no text"}),
    ("*:cart", {"reset", "japanese", "no text"}),
    ("service:cart", {"reset"}),
    ("service:(cart OR Cart)", {"reset", "japanese"}),
    ("-service:cart connection", {"timeout"}),
    ("message:RESET", {"reset"}),
    ("msg:reset", set()),
    ('k8s.pod:"cart-1"', {"no text"}),
    ("k8s:*", {"no text"}),
    ("status:502", {"reset"}),
    ("status:5*", {"timeout", "reset"}),
    ("status:>502", {"timeout"}),
    ("status:(>=500 <504)", {"reset"}),
    ("latency_ms:[10 TO 20]", {"hindi"}),
    ("latency_ms:{15.5 TO *]", set()),
    ("tags.id:-5", {"no text"}),
    ('tags:"a b"', {"no text"}),
    ("ip:fe80::1", {"hindi"}),
    ("path:*orders*", {"url"}),
    ("path:/v[12]/", {"url"}),
    ("path:/api/v1/orders/7", {"url"}),
    ("path:/api/v3/", {"japanese"}),
    (r'"my field":"say \"hi\""', {"odd keys"}),
    ('"a:b":"*"', {"odd keys"}),
    ('service:"*"', set()),
    (r'file:"C:\new\x"', {"odd keys"}),
    ("AND:or", {"odd keys"}),
    ("xxx*y", {"long word"}),
    ("_tag:app.web connection", {"timeout", "reset"}),
    ("  ", set(RECORDS)),
    ("NOT *", set()),
]


@pytest.fixture(scope="module", params=["in the log", "indexed"])
def store(request):
    with small_store() as store:
        (shard,) = store.shards
        for number, record in enumerate(RECORDS.values()):
            shard.append(["app.web"], [pack([number + 1, record])])
            if request.param == "indexed" and number == len(RECORDS) - 2:
                shard.merge()
                indexed, shard.segments = shard.segments, []
        if request.param == "indexed":
            shard.merge()
            shard.segments += indexed
        yield store


@pytest.mark.parametrize(("query", "expected"), FINDS)
def test_finds(store, query, expected):
    events = store.call("search", {"query": query})["events"]
    assert {name for name in RECORDS if RECORDS[name] in [e["record"] for e in events]} == expected


@pytest.mark.parametrize(
    ("query", "position", "cause"),
    [
        ("a (b", 2, "never closed"),
        ("a)", 1, "closes nothing"),
        ('a "b c', 2, "quote is never closed"),
        ("a OR", 4, "term is missing"),
        ("AND a", 0, "term is missing"),
        ("()", 1, "term is missing"),
        ("error: disk", 6, "a value must follow error:"),
        ("status:>=high", 7, "'high' is not one"),
        ("ms:[1 2]", 3, "a range looks like"),
        ("a ???", 2, "no letters or digits"),
        ("_time:>5", 6, "since and until"),
        ("(" * 20_000, 64, "nested deeper"),
        ("a " * 2000, 2048, "more than 1024 terms"),
        ("a" * 70_000, 0, "longer than"),
    ],
)
def test_faults_are_pointed_at(query, position, cause):
    with pytest.raises(InvalidQuery, match=cause) as raised:
        parse_query(query, ["message"])
    assert raised.value.position == position


def test_a_faulty_regular_expression_is_refused_even_if_no_event_has_the_field(store):
    with pytest.raises(InvalidQuery, match="missing ]") as raised:
        store.call("search", {"query": "a absent:/[x/"})
    assert raised.value.position == 9
