"""The spellings of time that `send` reads, and those that it must not guess at."""

import json
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from droonga_py.cli.sending.time_field import find_time
from droonga_py.model.log_times import from_line, from_text

SIX = 1_796_104_800 * 10**9  # 2026-12-01T06:00:00Z

WITH_ZONE = {
    "2026-12-01T06:00:00Z": SIX,
    "2026-12-01t06:00:00z": SIX,
    "2026-12-01T06:00Z": SIX,
    "2026-12-01T06:00:00.123456789Z": SIX + 123_456_789,
    "2026-12-01T06:00:00.1234567891Z": SIX + 123_456_789,
    "2026-12-01T05:59:60Z": SIX,
    "2026-12-01T15:00:00+09:00": SIX,
    "2026-12-01T02:30:00-0330": SIX,
    "2026-12-01 07:00:00+01": SIX,
    "2026-12-01 06:00:00 UTC": SIX,
    "2026-12-01 07:00:00.5 +0100 CET": SIX + 500_000_000,
    "20261201T060000Z": SIX,
    "01/Dec/2026:01:00:00 -0500": SIX,
    "Tue, 01 Dec 2026 06:00:00 GMT": SIX,
    "Tue Dec  1 06:00:00 UTC 2026": SIX,
    "Tue Dec 01 2026 08:00:00 GMT+0200": SIX,
    "1796104800": SIX,
    "1796104800.123456789": SIX + 123_456_789,
    "1796104800123": SIX + 123_000_000,
    "1796104800123.5": SIX + 123_500_000,
    "1796104800123456": SIX + 123_456_000,
    "1796104800123456789": SIX + 123_456_789,
}
WITHOUT_ZONE = {
    "2026-12-01 06:00:00": SIX,
    "2026-12-01 06:00:00,250": SIX + 250_000_000,
    "2026/12/01 06:00:00": SIX,
    "2026-12-1 6:00": SIX,
    "1 December 2026 06:00": SIX,
    "Dec 1, 2026 6:00:00 AM": SIX,
    "Dec 1, 2026 12:00 AM": SIX - 6 * 3600 * 10**9,
    "Dec 1, 2026 6:00 pm": SIX + 12 * 3600 * 10**9,
    "Tue Dec 01 06:00:00.000001 2026": SIX + 1000,
}


@pytest.fixture(autouse=True)
def _a_day_later(monkeypatch):
    monkeypatch.setattr("time.time", lambda: SIX / 10**9 + 86_400)


@pytest.mark.parametrize(("text", "ns"), [*WITH_ZONE.items(), *WITHOUT_ZONE.items()])
def test_a_spelling_is_read_in_a_field_and_on_a_line(text, ns):
    expected = (ns, text in WITHOUT_ZONE)
    assert from_text(text, UTC) == expected
    assert from_line(f"{text} INFO started", UTC) == expected
    assert from_line(f"[{text}] 12 workers", UTC) == expected


@pytest.mark.parametrize(
    "text",
    [
        "",
        "01/02/2026 06:00:00",
        "2026-02-30T06:00:00Z",
        "2026-12-01T25:00:00Z",
        "2026-12-01T06:00:00+99:00",
        "2026-12-01 06:00:00 CST",
        "1969-12-31T23:59:59Z",
        "0001-01-01T00:00:00+01:00",
        "9999-12-31T23:59:59-01:00",
        "06:00:00",
        "0.023",
        "200",
        "20261201",
        "20261201060000",
        "9999999999",
    ],
)
def test_what_is_ambiguous_or_out_of_range_is_no_time(text):
    assert from_text(text, UTC) is None


@pytest.mark.parametrize(
    ("line", "ns"),
    [
        ('192.0.2.7 - ann [01/Dec/2026:06:00:00 +0000] "GET / HTTP/1.1" 200', SIX),
        ("<34>1 2026-12-01T06:00:00Z host app - - started", SIX),
        ('time="2026-12-01T06:00:00Z" level=info', SIX),
        ("2026-12-01 06:00:00 -12 degrees outside", SIX),
        ("2026-12-01 06:00:00 zone is ready", SIX),
        ("2026-12-01 06:00:00,200,GET", SIX + 200_000_000),
        ("\x1b[32m2026-12-01 06:00:00\x1b[0m INFO", SIX),
        ("Dec\xa01, 2026 6:00:00\u202fAM started", SIX),
        ("retry at 2026-12-01T06:00:00Z", None),
        ("4155550123 called", None),
        ("1796104800ab is a hash", None),
    ],
)
def test_lines(line, ns):
    moment = from_line(line, UTC)
    assert (moment and moment[0]) == ns


@pytest.mark.parametrize("days_ago", [0, 200, 360])
def test_syslog_gets_the_latest_year_that_is_not_in_the_future(days_ago):
    then = datetime.now(UTC).replace(microsecond=0) - timedelta(days=days_ago)
    moment = from_line(f"{then:%b %e %H:%M:%S} host sshd[1]: hello", UTC)
    assert moment[0] == int(then.timestamp()) * 10**9


def test_the_given_zone_is_only_for_times_without_one():
    tokyo = ZoneInfo("Asia/Tokyo")
    assert from_text("2026-12-01 15:00:00", tokyo)[0] == SIX
    assert from_text("2026-12-01 06:00:00Z", tokyo)[0] == SIX


@pytest.mark.parametrize(
    ("line", "field", "ns"),
    [
        ('{"@Timestamp": "2026-12-01T06:00:00Z"}', None, SIX),
        ('{"TS": 1796104800.123456789}', None, SIX + 123_456_789),
        ('{"a": {"ts": 1700000000.5}, "ts": 1796104800.1}', None, SIX + 100_000_000),
        ('{"ts": 1.7961048001e9}', None, SIX + 100_000_000),
        ('{"time": 0.023, "ts": 1796104800}', None, SIX),
        ('{"created_at": 1700000000, "time": 1796104800}', None, SIX),
        ('{"date": "2026-12-01", "time": "06:00:00"}', None, SIX),
        ('{"time": 1700000000, "Meta": {"At": 1796104800}}', "meta.at", SIX),
        ('{"meta.at": 1796104800}', "meta.at", SIX),
        ('{"time": 1796104800}', "at", None),
        ('{"time": true, "ts": null, "date": [1], "t": NaN}', None, None),
    ],
)
def test_fields(line, field, ns):
    moment = find_time(json.loads(line), line, field, UTC)
    assert (moment and moment[0]) == ns
