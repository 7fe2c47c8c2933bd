"""Fluentd's tag patterns."""

import fnmatch
import re
from collections.abc import Callable

_MAX_ALTERNATIVES = 1024


def compile_pattern(pattern: str) -> Callable[[str], bool]:
    """A test of tags. Raises ValueError for a malformed pattern.

    `*` is one part of a tag, or any text inside one; `**` is any number of parts; `{a,b}` and
    spaces separate alternatives; `/.../` is a regular expression for the whole tag.
    """
    if len(pattern) > 1 and pattern[0] == pattern[-1] == "/":
        try:
            expression = re.compile(pattern[1:-1])
        except re.error as error:
            raise ValueError(f"invalid regular expression: {error}") from None
        return lambda tag: bool(expression.fullmatch(tag))
    alternatives = [_parts(alternative) for alternative in _alternatives(pattern)]
    if not alternatives:
        raise ValueError("the pattern is empty")
    return lambda tag: any(_matches(parts, tag.split(".")) for parts in alternatives)


def _alternatives(pattern: str) -> list[str]:
    pending, expanded = re.sub(r"\s*,\s*", ",", pattern).split(), []
    while pending:
        text = pending.pop()
        if braces := re.search(r"\{([^{}]*)\}", text):
            before, after = text[: braces.start()], text[braces.end() :]
            pending += [before + choice + after for choice in braces[1].split(",")]
        elif re.search("[{}]", text):
            raise ValueError("a brace has no partner")
        elif "," in text:
            raise ValueError("separate patterns with spaces, or put commas inside {braces}")
        else:
            expanded.append(text)
        if len(pending) + len(expanded) > _MAX_ALTERNATIVES:
            raise ValueError(f"the pattern has more than {_MAX_ALTERNATIVES} alternatives")
    return expanded


def _parts(alternative: str) -> list[str]:
    # `app**` reaches across dots, as `app*.**` does.
    spread = re.sub(r"\*\*(?=[^.])", "**.*", re.sub(r"(?<=[^.*])\*\*", "*.**", alternative))
    return [re.sub(r"[\[?]", r"[\g<0>]", part) for part in spread.split(".")]


def _matches(pattern: list[str], tag: list[str]) -> bool:
    """Tracks every prefix of the tag that fits so far, so no tag can cause backtracking."""
    fitting = {0}
    for part in pattern:
        if part == "**":
            fitting = set(range(min(fitting), len(tag) + 1))
        else:
            fitting = {n + 1 for n in fitting if n < len(tag) and fnmatch.fnmatchcase(tag[n], part)}
        if not fitting:
            return False
    return len(tag) in fitting
