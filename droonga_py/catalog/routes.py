"""Fluentd's tag patterns."""

import fnmatch
import re
from collections.abc import Callable

_MAX_ALTERNATIVES = 1024
_EXPRESSION = re.compile(r"(?<!\S)/(.*?)/(?!\S)")
_STARS_IN_A_PART = re.compile(r"(?<=[^.])\*\*|\*\*(?=[^.])")


def compile_pattern(pattern: str) -> Callable[[str], bool]:
    """A test of tags. Raises ValueError for a malformed pattern.

    `*` is one part of a tag, or any text inside one; `**` is any number of parts; `{a,b}` and
    spaces separate alternatives; `/.../` is a regular expression for the whole tag.
    """
    try:
        expressions = [re.compile(text) for text in _EXPRESSION.findall(pattern)]
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(f"invalid regular expression: {error}") from None
    alternatives = _alternatives(_EXPRESSION.sub("", pattern))
    globs = list(map(_parts, alternatives))
    if not globs and not expressions:
        raise ValueError("the pattern is empty")
    # A new tag is tried on every route, and its start alone rules out most.
    starts = ("",) if expressions else tuple(t.partition("*")[0].rstrip(".") for t in alternatives)
    return lambda tag: (
        tag.startswith(starts)
        and (
            any(_matches(parts, tag.split(".")) for parts in globs)
            or any(expression.fullmatch(tag) for expression in expressions)
        )
    )


def _alternatives(pattern: str) -> list[str]:
    pending, expanded = re.sub(r"\s*,\s*", ",", pattern).split(), []
    while pending:
        text = re.sub(r"\*{3,}", "**", pending.pop())
        if braces := re.search(r"\{([^{}]*)\}", text):
            before, after = text[: braces.start()], text[braces.end() :]
            pending += [before + choice + after for choice in braces[1].split(",")]
        elif re.search("[{}]", text):
            raise ValueError("a brace has no partner")
        elif "," in text:
            raise ValueError("separate patterns with spaces, or put commas inside {braces}")
        elif re.search("[“”\u2018\u2019]", text):
            raise ValueError("the quotes are curly; type straight ones")
        elif stars := _STARS_IN_A_PART.search(text):  # `a**z` may reach across dots, or not
            before, after = text[: stars.start()], text[stars.end() :]
            pending += [f"{before}*{after}", f"{before}*.**.*{after}"]
        else:
            expanded.append(text)
        if len(pending) + len(expanded) > _MAX_ALTERNATIVES:
            raise ValueError(f"the pattern has more than {_MAX_ALTERNATIVES} alternatives")
    return expanded


def _parts(alternative: str) -> list[str]:
    return [re.sub(r"[\[?]", r"[\g<0>]", part) for part in alternative.split(".")]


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
