"""How a command ends: its exit codes, and the errors that it reports without a traceback."""

from enum import IntEnum


class Exit(IntEnum):
    OK = 0
    NOTHING_FOUND = 1
    BAD_INPUT = 2
    NODE_FAILED = 3
    INTERRUPTED = 130


class CommandError(Exception):
    """Ends the command. Each hint is a further line that helps the user on."""

    exit: Exit

    def __init__(self, message: str, *hints: str) -> None:
        super().__init__(message)
        self.hints = hints


class BadInput(CommandError):
    """The user can mend this: an argument, a file, a query or a token."""

    exit = Exit.BAD_INPUT


class NodeFailed(CommandError):
    """The node is out of reach, or could not do what it was asked."""

    exit = Exit.NODE_FAILED


def reason(error: BaseException) -> str:
    """The cause in a system error, without its `[Errno 111]`."""
    return getattr(error, "strerror", None) or str(error) or type(error).__name__
