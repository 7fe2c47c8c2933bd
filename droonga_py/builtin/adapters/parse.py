"""`parse` and its shorthands: a line of text becomes fields, and gives the event its time."""

import functools
from collections.abc import Callable
from datetime import UTC, datetime, timedelta, tzinfo
from functools import cached_property
from typing import Any, Literal
from zoneinfo import ZoneInfo

from droonga_py import DROP, Event, InvalidRequest, Strict, adapter
from droonga_py.builtin.adapters import formats
from droonga_py.builtin.adapters.settings import Name, TypeName, compiled, converted
from droonga_py.catalog.schema import Fault
from droonga_py.model import log_times, times
from droonga_py.model.editing import assign, remove
from droonga_py.model.fields import lookup
from droonga_py.model.values import Record
from droonga_py.plugin.work import Drop

Reader = Callable[[str], Record | None]

_READERS: dict[str, Reader] = {
    "json": formats.read_json,
    "logfmt": formats.read_logfmt,
    "nginx": formats.read_access,
    "apache": formats.read_access,
    "syslog": formats.read_syslog,
}
_LINE_FIELDS = ("message", "log", "msg")
_TIME_FIELDS = ("time", "timestamp", "@timestamp", "ts")
_TIME_CHARACTERS = 200
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_SAMPLE = datetime(2001, 2, 3, 4, 5, 6, tzinfo=UTC)


class Parsing(Strict, frozen=True, kw_only=True, dict=True):
    field: Name | None = None
    into: Name | None = None
    keep_original: bool = False
    types: dict[Name, TypeName] = {}  # noqa: RUF012  # msgspec copies this default
    time_field: Name | None = None
    time_formats: tuple[str, ...] = ()
    time_zone: str = "UTC"
    keep_time: bool = False
    on_failure: Literal["keep", "drop", "error"] = "keep"

    def __post_init__(self) -> None:
        self.zone  # noqa: B018  # finding it is the check
        for spelling in self.time_formats:
            try:
                if "%" not in spelling:
                    raise ValueError("it has no directive such as %Y")
                datetime.strptime(_SAMPLE.strftime(spelling), spelling)
            except Exception as error:  # a repeated directive is an re.error
                raise Fault("time_formats", f"{spelling!r} cannot be read: {error}") from None

    @cached_property
    def zone(self) -> tzinfo:
        name = self.time_zone
        try:
            if name.startswith(("+", "-")):
                return datetime.strptime(name, "%z").tzinfo or UTC
            return UTC if name == "UTC" else ZoneInfo(name)
        except (ValueError, LookupError, OSError):
            raise Fault("time_zone", f"{name!r} is not a zone like Asia/Tokyo or +09:00") from None


class RegexParsing(Parsing, frozen=True, kw_only=True):
    pattern: str

    def __post_init__(self) -> None:
        super().__post_init__()
        _regex_reader(self.pattern)


class AnyParsing(Parsing, frozen=True, kw_only=True):
    format: Literal["json", "regex", "logfmt", "nginx", "apache", "syslog"]
    pattern: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if (self.format == "regex") != (self.pattern is not None):
            raise Fault("format", "regex needs a pattern, and no other format takes one")
        self.reader  # noqa: B018  # compiling is the check

    @cached_property
    def reader(self) -> Reader:
        return _READERS[self.format] if self.pattern is None else _regex_reader(self.pattern)


@functools.lru_cache(256)
def _regex_reader(text: str) -> Reader:
    if not (pattern := compiled("pattern", text)).groupindex:
        raise Fault("pattern", "it gives no field; name a group, as in (?P<level>\\w+)")
    return functools.partial(formats.read_regex, pattern)


@adapter
def parse(event: Event, settings: AnyParsing) -> Drop | None:
    return _parse(event, settings, settings.reader)


@adapter
def parse_regex(event: Event, settings: RegexParsing) -> Drop | None:
    return _parse(event, settings, _regex_reader(settings.pattern))


@adapter
def parse_json(event: Event, settings: Parsing) -> Drop | None:
    return _parse(event, settings, formats.read_json)


@adapter
def parse_logfmt(event: Event, settings: Parsing) -> Drop | None:
    return _parse(event, settings, formats.read_logfmt)


@adapter(name="parse_apache")
@adapter
def parse_nginx(event: Event, settings: Parsing) -> Drop | None:
    return _parse(event, settings, formats.read_access)


@adapter
def parse_syslog(event: Event, settings: Parsing) -> Drop | None:
    return _parse(event, settings, formats.read_syslog)


def _parse(event: Event, settings: Parsing, read: Reader) -> Drop | None:
    record = event.record
    name, line = _first(record, settings.field, _LINE_FIELDS)
    fields = read(line.rstrip("\r\n")) if isinstance(line, str) else None
    if fields is None:
        if settings.on_failure == "error":
            raise InvalidRequest(f"the field {name} does not hold a line that parses")
        return DROP if settings.on_failure == "drop" else None
    _, written = _first(fields, settings.time_field, _TIME_FIELDS)
    if not settings.keep_time and type(written) in (str, int, float):
        text = str(written)[:_TIME_CHARACTERS]
        event.time = _time(text, settings.time_formats, settings.zone) or event.time
    for field, wanted in settings.types.items():
        if (value := converted(lookup(fields, field), wanted)) is not None:
            assign(fields, field, value)
    remove(record, name, in_lists=False)
    if settings.into:
        assign(record, settings.into, fields)
    else:
        record.update(fields)
    if settings.keep_original:
        assign(record, name if lookup(record, name) is None else f"{name}_original", line)
    return None


def _first(record: Record, named: str | None, usual: tuple[str, ...]) -> tuple[str, Any]:
    if named is not None:
        return named, lookup(record, named)
    for name in usual:
        if name in record:
            return name, record[name]
    return usual[0], None


@functools.lru_cache(1024)  # neighbouring lines often share their time
def _time(text: str, spellings: tuple[str, ...], zone: tzinfo) -> int | None:
    for spelling in spellings:
        if moment := _by_format(text, spelling, zone):
            return moment
    found = log_times.from_text(text, zone)
    return found[0] if found else None


def _by_format(text: str, spelling: str, zone: tzinfo) -> int | None:
    now = datetime.now(UTC)
    has_year = any(directive in spelling for directive in ("%Y", "%y", "%G", "%c", "%x"))
    # Without a year it is the latest such day that is not well in the future.
    for year in [""] if has_year else range(now.year + 1, now.year - 5, -1):
        try:
            moment = datetime.strptime(f"{year}|{text}", f"{year and '%Y'}|{spelling}")
        except ValueError:
            continue
        moment = moment.replace(tzinfo=moment.tzinfo or zone)
        if has_year or moment <= now + timedelta(days=1):
            nanoseconds = (moment - _EPOCH) // timedelta(microseconds=1) * 1000
            return nanoseconds if times.EARLIEST <= nanoseconds < times.LATEST else None
    return None
