"""The formats of log lines. Each reader gives a line's fields, or None if it is not one of its."""

import json
import re

from droonga_py.builtin.adapters.settings import json_value
from droonga_py.model.values import Record

_QUOTED = r'[^"\\]*+(?:\\.[^"\\]*+)*+'
_ESCAPE = re.compile(r'\\(["\\\]])')

_PAIR = re.compile(rf'\s*+([^\s="]++)(?:(=)(?:"({_QUOTED})"|(?!")(\S*+)))?+(?!\S)')

_ACCESS = re.compile(
    # Behind proxies, X-Forwarded-For often takes the client's place, and it can be a list.
    r"(?:(?P<vhost>[^\s:]++:\d++) )?(?P<remote>\S++(?:(?<=,) \S++)*+) "
    r"\S++ (?P<user>[^\[]*) \[(?P<time>[^\]]++)\] ++"
    rf'"(?P<request>{_QUOTED})" (?P<status>\d{{3}}) (?P<size>\d{{1,18}}+|-)'
    rf'(?: "(?P<referer>{_QUOTED})" "(?P<agent>{_QUOTED})"(?: "(?P<forwarded_for>{_QUOTED})")?)?'
    r"(?: (?P<rest>.*))?",
    re.ASCII,
)
_REQUEST = re.compile(r"([A-Z]++) (.+) (HTTP/[\d.]+)")

_ELEMENT = rf'\[([^\s\]="]++)((?: [^\s\]="]++="{_QUOTED}")*+)\]'
_PARAMETER = re.compile(rf' ([^=]++)="({_QUOTED})"')
_RFC_5424 = re.compile(
    r"<(?P<priority>\d{1,3})>1 (?P<time>\S++) (?P<host>\S++) (?P<ident>\S++) (?P<pid>\S++) "
    rf"(?P<msgid>\S++) (?P<data>-|(?:{_ELEMENT})+)(?: \ufeff?(?P<message>.*))?",
    re.DOTALL | re.ASCII,
)
# Files lack the priority, local sockets lack the host, and rsyslog writes RFC 3339.
_RFC_3164 = re.compile(
    r"(?:<(?P<priority>\d{1,3})>)?"
    r"(?P<time>[A-Z][a-z]{2} +\d\d? \d\d:\d\d:\d\d(?:\.\d+)?|\d{4}-\d\d-\d\dT\S++) "
    r"(?:(?P<host>\S*[^\s:]) )?"
    # The colon of a URL or a clock time ends no ident.
    r"(?:(?P<ident>[^\s:\[]++)(?:\[(?P<pid>[^\]\s]*+)\])?(?!://|(?<=\d):\d): ?)?"
    r"(?P<message>.*)",
    re.DOTALL | re.ASCII,
)
_SEVERITIES = ("emerg", "alert", "crit", "err", "warning", "notice", "info", "debug")
_FACILITIES = (
    *("kern", "user", "mail", "daemon", "auth", "syslog", "lpr", "news"),
    *("uucp", "cron", "authpriv", "ftp", "ntp", "audit", "alert", "clock"),
    *(f"local{number}" for number in range(8)),
)


def read_json(line: str) -> Record | None:
    value = json_value(line) if line.lstrip().startswith("{") else None
    return value if isinstance(value, dict) else None


def read_regex(pattern: re.Pattern[str], line: str) -> Record | None:
    if (match := pattern.search(line)) is None:
        return None
    return {name: text for name, text in match.groupdict().items() if text is not None}


def read_logfmt(line: str) -> Record | None:
    fields: Record = {}
    position = words = 0
    while pair := _PAIR.match(line, position):
        key, equals, quoted, bare = pair.groups()
        fields[key] = _unquoted(quoted) if quoted is not None else bare if equals else True
        words += not equals
        position = pair.end()
    # A key alone is a flag, but a line that is mostly such keys is a sentence.
    return fields if 2 * words < len(fields) and not line[position:].strip() else None


def _unquoted(text: str) -> str:
    try:
        unescaped: str = json.loads(f'"{text}"', strict=False) if "\\" in text else text
        unescaped.encode()  # half of a surrogate pair could not be stored
    except ValueError:
        return _ESCAPE.sub(r"\1", text)
    return unescaped


def read_access(line: str) -> Record | None:
    """The common and combined formats, which nginx and Apache share."""
    if (match := _ACCESS.fullmatch(line)) is None:
        return None
    fields = _given(match)
    if "\\" in line:
        fields = {name: _ESCAPE.sub(r"\1", text) for name, text in fields.items()}
    if request := _REQUEST.fullmatch(fields.get("request", "")):
        del fields["request"]
        fields["method"], fields["path"], fields["protocol"] = request.groups()
    fields["status"] = int(fields["status"])
    fields["size"] = int(fields.get("size", 0))
    return fields


def read_syslog(line: str) -> Record | None:
    if (match := _RFC_5424.fullmatch(line) or _RFC_3164.fullmatch(line)) is None:
        return None
    fields = _given(match) | {"message": match["message"] or ""}
    if "priority" in fields:
        facility, severity = divmod(int(fields.pop("priority")), len(_SEVERITIES))
        if facility >= len(_FACILITIES):
            return None
        fields |= {"facility": _FACILITIES[facility], "severity": _SEVERITIES[severity]}
    if "data" in fields:
        elements = re.findall(_ELEMENT, fields["data"], re.ASCII)
        fields["data"] = {name: _parameters(text) for name, text in elements}
    return fields


def _parameters(text: str) -> Record:
    """A name that is repeated, as the RFC allows, gives a list."""
    found: dict[str, list[str]] = {}
    for name, value in _PARAMETER.findall(text):
        found.setdefault(name, []).append(_ESCAPE.sub(r"\1", value))
    return {name: values if values[1:] else values[0] for name, values in found.items()}


def _given(match: re.Match[str]) -> Record:
    """These formats write a dash for a value that is absent."""
    return {name: text for name, text in match.groupdict().items() if text and text != "-"}
