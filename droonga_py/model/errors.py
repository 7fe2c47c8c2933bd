"""Every failure that a user can see. A class's name is the `name` in the reply."""

import difflib
from collections.abc import Iterable
from typing import Any


class DroongaError(Exception):
    """A failure whose message tells the user the cause."""

    status = 500

    @property
    def name(self) -> str:
        return type(self).__name__

    def body(self) -> dict[str, Any]:
        """The body of the reply that reports this failure."""
        return {"name": self.name, "message": str(self)}


class InvalidRequest(DroongaError):
    status = 400


class InvalidQuery(InvalidRequest):
    def __init__(self, message: str, position: int = 0) -> None:
        super().__init__(message)
        self.position = position

    def body(self) -> dict[str, Any]:
        return {**super().body(), "position": self.position}


class ProtocolError(InvalidRequest):
    """The peer sent bytes that cannot be followed any further."""


class CatalogError(InvalidRequest):
    pass


class DatasetHoldsData(CatalogError):
    """A change that the data of `dataset` does not allow."""

    def __init__(self, message: str, dataset: str = "") -> None:
        super().__init__(message)
        self.dataset = dataset


class UnknownType(InvalidRequest):
    pass


class Unauthorized(DroongaError):
    status = 401


class Forbidden(DroongaError):
    status = 403


class NotFound(DroongaError):
    status = 404


class UnknownDataset(NotFound):
    pass


class UnknownEvent(NotFound):
    pass


class Conflict(DroongaError):
    status = 409


class TooLarge(DroongaError):
    status = 413


class TooManyValues(TooLarge, InvalidRequest):
    """JSON that would take far more memory decoded than it took on the wire."""


class PluginError(DroongaError):
    pass


class PluginTimeout(PluginError):
    status = 504


class StartupError(DroongaError):
    pass


class ShardUnavailable(DroongaError):
    status = 503


class DiskFull(ShardUnavailable):
    pass


class WorkerLost(ShardUnavailable):
    pass


class Busy(DroongaError):
    status = 503


class Timeout(DroongaError):
    status = 504


def suggestion(name: str, known: Iterable[str]) -> str:
    """The tail of an "unknown ..." message: the nearest right name, or else the choices."""
    names = sorted(known)
    if nearest := difflib.get_close_matches(name[:100], names, n=1):
        return f"; did you mean {nearest[0]!r}?"
    return f"; the choices are {', '.join(names[:20])}" if names else ""
