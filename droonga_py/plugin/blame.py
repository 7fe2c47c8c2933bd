"""Turns a plugin's exception into an error that points at the plugin's own line."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from droonga_py.model.errors import PluginError, PluginTimeout

# What runs between the node and a plugin's code.
_PLUMBING = frozenset({"droonga_py", "contextlib", "importlib", "pluggy", "trio"})
_CAUSE_CHARACTERS = 2000


class Hung(BaseException):
    """Interrupts a plugin. Not an Exception, so that its own `except Exception` lets it through."""


def blame(culprit: str, error: BaseException) -> PluginError:
    error = first_cause(error)
    places = [
        (frame.f_code.co_filename, line)
        for frame, line in traceback.walk_tb(error.__traceback__)
        if str(frame.f_globals.get("__name__")).partition(".")[0] not in _PLUMBING
    ]
    cause = text_of(error)
    if isinstance(error, SyntaxError) and error.filename and error.lineno and not places:
        places, cause = [(error.filename, error.lineno)], error.msg
    # The innermost line of the outermost file, which is the plugin's and not a library's.
    own = [f" at {Path(file).name}, line {line}" for file, line in places if file == places[0][0]]
    failed = f"{culprit} failed{own[-1] if own else ''}"
    if isinstance(error, Hung):
        return PluginTimeout(f"{failed}: {cause}")
    return PluginError(f"{failed}: {type(error).__name__}: {cause}")


def text_of(error: BaseException) -> str:
    """The error's message, fit to be sent and stored."""
    try:
        return str(error)[:_CAUSE_CHARACTERS].encode(errors="backslashreplace").decode()
    except Exception:
        return "(its message cannot be shown)"


def first_cause(error: BaseException) -> BaseException:
    """The error itself, or the first inside the groups that nurseries wrapped it in."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error


@contextmanager
def blamed_on(culprit: str) -> Iterator[None]:
    try:
        yield
    except PluginError:
        raise
    except (Exception, SystemExit, Hung) as error:
        raise blame(culprit, error) from error
