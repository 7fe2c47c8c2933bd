import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from droonga_py import InvalidRequest
from droonga_py.model.times import SECOND, format_time
from droonga_py.model.values import pack
from tests.adapters.running import ARRIVAL, adapt, adapted

FORMATS = ["json", "logfmt", "nginx", "apache", "syslog"]
ACCESS = '192.0.2.1 - ann [01/Dec/2026:15:00:00 +0900] "GET /a?b=1 HTTP/1.1" 200 12'
ACCESSED = {"remote": "192.0.2.1", "user": "ann", "time": "01/Dec/2026:15:00:00 +0900"}
REQUESTED = {**ACCESSED, "method": "GET", "path": "/a?b=1", "protocol": "HTTP/1.1"}
SERVED = {**REQUESTED, "status": 200, "size": 12}


@pytest.mark.parametrize(
    ("format", "line", "fields"),
    [
        ("json", ' {"a": {"b": [1, 2.0]}, "message": "m"}\n', {
            "a": {"b": [1, 2.0]}, "message": "m"}),
        ("logfmt", r'a=1 b="x \"y\"\n" c= ok u=/?q=1', {
            "a": "1", "b": 'x "y"\n', "c": "", "ok": True, "u": "/?q=1"}),
        ("apache", ACCESS, SERVED),
        ("apache", f"shop.example:443 {ACCESS}", {**SERVED, "vhost": "shop.example:443"}),
        ("nginx", rf'{ACCESS} "-" "curl \"8\"" "192.0.2.9" 0.013', {
            **SERVED, "agent": 'curl "8"', "forwarded_for": "192.0.2.9", "rest": "0.013"}),
        ("nginx", r'192.0.2.1 - ann [01/Dec/2026:15:00:00 +0900] "\x16\x03" 400 -', {
            **ACCESSED, "request": r"\x16\x03", "status": 400, "size": 0}),
        ("syslog", "<34>Oct  1 22:14:15 web su[12]: failed: badly", {
            "facility": "auth", "severity": "crit", "time": "Oct  1 22:14:15", "host": "web",
            "ident": "su", "pid": "12", "message": "failed: badly"}),
        ("syslog", "Oct 11 22:14:15 cron[1]: ran", {
            "time": "Oct 11 22:14:15", "ident": "cron", "pid": "1", "message": "ran"}),
        ("syslog", '<165>1 2026-12-01T06:00:00Z web app - ID7 [a@1 x="\\]" x="2"][b] \ufeffhi', {
            "facility": "local4", "severity": "notice", "time": "2026-12-01T06:00:00Z",
            "host": "web", "ident": "app", "msgid": "ID7", "message": "hi",
            "data": {"a@1": {"x": ["]", "2"]}, "b": {}}}),
    ],
)  # fmt: skip
def test_formats(format, line, fields):
    for name, settings in [(f"parse_{format}", "{}"), ("parse", f"format: {format}")]:
        assert adapted(name, settings, {"log": line, "pod": "p"}) == {**fields, "pod": "p"}


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize(
    "line",
    ["", "retrying with attempt=2", '{"a": ', "[1]", 'a="open', "<999>1 - - - - - -", 7, None],
)
def test_a_line_that_does_not_parse(format, line):
    name, record = f"parse_{format}", {"message": line}
    assert adapted(name, "{}", record) == record
    assert adapt(name, "on_failure: drop", record) == []
    with pytest.raises(InvalidRequest, match="the field message"):
        adapt(name, "on_failure: error", record)


@given(st.lists(st.sampled_from([ACCESS, *'a1 ="\\[]{}:-', "ud800", "<1>1 ", "time="])))
def test_any_line_gives_a_record_that_can_be_stored(pieces):
    for format in FORMATS:
        pack(adapted(f"parse_{format}", "{}", {"message": "".join(pieces)}))


@pytest.mark.parametrize("piece", ["a", "a ", "a:1 ", '"', "a=", " [", "\\"])
@pytest.mark.parametrize("start", ["", "Oct 11 22:14:15 ", ACCESS[:46]])
def test_a_long_line_takes_linear_time(start, piece):
    began = time.process_time()
    for format in FORMATS:
        adapt(f"parse_{format}", "{}", {"message": start + piece * 50_000})
    assert time.process_time() - began < 2


def test_a_pattern_in_fluentds_spelling_with_types():
    settings = r"""{field: a.b, into: c, types: {n: int, ok: bool, x: float},
                    pattern: '(?<n>\d+) (?P<ok>\w+) (?<x>\S+)(?<no>!)?'}"""
    parsed = adapted("parse_regex", settings, {"a": {"b": "12 yes -"}})
    assert repr(parsed) == repr({"a": {}, "c": {"n": 12, "ok": True, "x": "-"}})


def test_the_original_can_stay():
    assert adapted("parse_logfmt", "keep_original: true", {"log": "a=1"}) == {
        **{"log": "a=1", "a": "1"}
    }
    assert adapted("parse_logfmt", "keep_original: true", {"msg": "msg=hi"}) == {
        **{"msg": "hi", "msg_original": "msg=hi"}
    }


@pytest.mark.parametrize(
    ("settings", "line", "expected"),
    [
        ("{}", '{"ts": 1796104800.5}', "2026-12-01T06:00:00.500000000Z"),
        ("{}", '{"time": "2026-12-01T06:00:00.123456789Z"}', "2026-12-01T06:00:00.123456789Z"),
        ("time_zone: Asia/Tokyo", '{"time": "2026-12-01 15:00"}', "2026-12-01T06:00:00.000000000Z"),
        (
            "{time_field: a.b, time_formats: ['%Y', '%d/%m/%y %H'], time_zone: '-01:00'}",
            '{"a": {"b": "01/12/26 05"}}',
            "2026-12-01T06:00:00.000000000Z",
        ),
        ("time_formats: ['%Y']", '{"time": "9999"}', format_time(ARRIVAL)),
        ("{}", '{"time": "soon"}', format_time(ARRIVAL)),
        ("keep_time: true", '{"ts": 1796104800}', format_time(ARRIVAL)),
    ],
)
def test_times(settings, line, expected):
    (event,) = adapt("parse_json", settings, {"message": line})
    assert format_time(event.time) == expected


def test_a_format_without_a_year_means_the_latest_such_day():
    moment = int(time.time()) - 40 * 86_400
    line = time.strftime("time=%m%d-%H%M%S", time.gmtime(moment))
    (event,) = adapt("parse_logfmt", "time_formats: ['%m%d-%H%M%S']", {"message": line})
    assert event.time == moment * SECOND


def test_a_list_of_forwarded_addresses_is_the_remote():
    line = '192.0.2.1, 10.0.0.1 - - [01/Dec/2026:06:00:00 +0000]  "GET / HTTP/1.1" 200 5'
    record = adapted("parse_nginx", "{}", {"message": line})
    assert (record["remote"], record.get("user")) == ("192.0.2.1, 10.0.0.1", None)


@pytest.mark.parametrize("text", ["http://shop.example is down", "12:30 is lunch"])
def test_a_syslog_message_without_an_ident_stays_whole(text):
    record = adapted("parse_syslog", "{}", {"message": f"Dec  1 06:00:00 web {text}"})
    assert (record["message"], record.get("ident")) == (text, None)
