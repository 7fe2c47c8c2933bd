"""`redact`: hides secrets by their fields' names, and by their look inside any string."""

import functools
import re
from collections.abc import Callable
from functools import cached_property
from typing import Any

from droonga_py import Event, Strict, adapter
from droonga_py.builtin.adapters.settings import Name, compiled
from droonga_py.catalog.schema import Fault
from droonga_py.model.editing import places

# A name counts if it ends in one of these, whatever its letter case and punctuation.
_SECRET_NAMES = (
    *("password", "passwd", "passphrase", "secret", "token", "authorization", "cookie"),
    *("cookies", "credentials", "api key", "access key", "secret key", "private key"),
)
_ENDINGS = tuple(name.replace(" ", "") for name in _SECRET_NAMES)
_SPELLED = "|".join(name.replace(" ", "[-_ ]?") for name in _SECRET_NAMES)
_PUNCTUATION = re.compile(r"[\W_]")

_QUOTE = r"""(?:\\{0,3}+["']|\\x22)"""  # also inside JSON strings, and as nginx escapes it
_SEPARATOR = rf"(?:{_QUOTE}|%22)?+(?:\]|%5D)?+(?:[ \t]*+(?:=>|[:=])|%3[AD])[ \t]*+"
_IN_BRACKETS = r'(?:"(?:[^"\\]|\\.)*+"|\\.|[^\[\]{}])'
_BRACKETED = functools.reduce(  # a list or map, nested up to four deep
    lambda inner, _: rf"[\[{{](?:{_IN_BRACKETS}|{inner})*+[\]}}]", range(4), "(?!)"
)
# A quote ends a bare value unless a word goes on after it. What does not close hides the rest.
_BARE = (
    rf"(?:(?:basic|bearer|token|negotiate) (?![\w.-]++=[^\s=]))?(?:{_BRACKETED}\w*+|[\[{{](?s:.*)"
    r"""|(?:[^\s&"']|(?<=\w)["'](?=\w))++)"""
)

# Of a pattern that has a group named `secret`, only that group is hidden. Each comes with text
# that any match holds in lower case, since looking for that is far quicker.
_SECRET_PATTERNS = [
    (re.compile(pattern), hints)
    for pattern, hints in {
        r"(?s)-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----.*?(?:-----END [A-Z ]{0,40}-----|\Z)": [
            "-----begin"
        ],
        r"(?i)\bbearer +(?P<secret>[\w.~+/=-]{8,})": ["bearer "],
        r"(?<![\w-])eyJ[\w-]{6,}+\.[\w-]++\.[\w-]*+": ["eyj"],
        r"\b(?:AKIA|ASIA)[A-Z0-9]{16}\b": ["akia", "asia"],
        r"://[^\s:/@]*+:(?P<secret>[^\s/]+)@": ["://"],
        r"(?i)(?:authorization|cookie): *+(?![\[{])"
        r"""(?P<secret>(?:=\\?"(?![\s,\]}])[^\r\n"]*+"|[^\r\n"'])++)""": ["tion:", "cookie:"],
        rf"(?i)(?:{_SPELLED}){_SEPARATOR}(?:[bu]?(?P<quote>{_QUOTE}))?+"
        rf"(?P<secret>(?(quote)(?:(?!(?P=quote))(?:\\.|.))++|{_BARE}))": [
            *("pass", "secret", "token", "authorization", "cookie", "credentials", "key")
        ],
    }.items()
]
_ANY_HINT = re.compile("|".join(hint for _, hints in _SECRET_PATTERNS for hint in hints))
_SHORTEST_TOKEN = 12  # of those that are known without a name before them
_EMAIL = re.compile(r"(?<![\w.%+-])[\w.%+-]++@[\w-]++(?:\.[\w-]++)+")
_CARD = re.compile(r"(?<![\w.-])[2-6]\d{3}(?:[ -]?\d){10,12}(?![\w-])", re.ASCII)


class Redaction(Strict, frozen=True, dict=True):
    fields: tuple[Name, ...] = ()
    patterns: tuple[str, ...] = ()
    defaults: bool = True
    emails: bool = False
    cards: bool = False
    replacement: str = "[REDACTED]"

    def __post_init__(self) -> None:
        for pattern in self.own_patterns:
            if pattern.fullmatch(""):
                raise Fault("patterns", f"{pattern.pattern!r} matches empty text")

    @cached_property
    def own_patterns(self) -> list[re.Pattern[str]]:
        return [compiled("patterns", text) for text in self.patterns] + [_EMAIL] * self.emails

    @cached_property
    def dotted(self) -> list[str]:
        return [name for name in self.fields if "." in name]

    @cached_property
    def is_secret(self) -> Callable[[object], bool]:
        named = set(map(_folded, self.fields))
        endings = _ENDINGS if self.defaults else ()
        return functools.lru_cache(4096)(
            lambda key: (name := _folded(str(key))) in named or name.endswith(endings)
        )


@adapter
def redact(event: Event, settings: Redaction) -> None:
    _redacted(event.record, settings)


def _folded(name: str) -> str:
    return _PUNCTUATION.sub("", name).lower() or name


def _redacted(value: Any, settings: Redaction) -> Any:
    if isinstance(value, str):
        return _redacted_text(value, settings)
    if isinstance(value, dict):
        is_secret = settings.is_secret
        for key, item in value.items():
            if is_secret(key):
                value[key] = settings.replacement
            elif type(item) is str:
                value[key] = _redacted_text(item, settings)
            elif type(item) not in (int, float):
                value[key] = _redacted(item, settings)
        for name in settings.dotted:
            for holder, key in places(value, name):
                holder[key] = settings.replacement
    elif isinstance(value, list | tuple):
        return [_redacted(item, settings) for item in value]
    elif isinstance(value, bytes):  # one bad byte must not shield a line
        text = _redacted_text(value.decode(errors="surrogateescape"), settings)
        return text.encode(errors="surrogateescape")
    return value


def _redacted_text(text: str, settings: Redaction) -> str:
    suspect = len(text) >= _SHORTEST_TOKEN or "=" in text or ":" in text
    if suspect and settings.defaults and _ANY_HINT.search(lowered := text.lower()):
        for pattern, hints in _SECRET_PATTERNS:
            if any(map(lowered.__contains__, hints)):
                text = pattern.sub(functools.partial(_hidden, settings.replacement), text)
    for pattern in settings.own_patterns:
        text = pattern.sub(functools.partial(_hidden, settings.replacement), text)
    if settings.cards:
        text = _CARD.sub(lambda card: settings.replacement if _is_card(card[0]) else card[0], text)
    return text


def _hidden(replacement: str, match: re.Match[str]) -> str:
    if match.groupdict().get("secret") is None:
        return replacement
    start, end = match.span("secret")
    return match.string[match.start() : start] + replacement + match.string[end : match.end()]


def _is_card(number: str) -> bool:
    """Luhn's check."""
    digits = [int(digit) for digit in reversed(number) if digit.isdecimal()]
    return (sum(digits[::2]) + sum(sum(divmod(2 * d, 10)) for d in digits[1::2])) % 10 == 0
