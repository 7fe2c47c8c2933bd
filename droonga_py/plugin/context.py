"""What a handler can do. See docs/plugins.md."""

from typing import Any, Protocol

from droonga_py.catalog.schema import Dataset
from droonga_py.model.fields import Scalar
from droonga_py.model.values import Record


class Context(Protocol):
    """Writes and emits take effect together, once, when the handler returns; none if it raises."""

    dataset: Dataset

    def find(self, key: Scalar, *, dataset: str | None = None) -> Record | None:
        """The key's record, as this call's own writes have left it."""

    def search(self, query: str = "*", *, dataset: str | None = None, **body: Any) -> list[Record]:
        """The events that a `search` gives. A handler routed to all shards searches its own."""

    def collect(self, *, dataset: str | None = None, **body: Any) -> list[Record]:
        """The rows that a built-in `collect` gives, over the same events as `search`."""

    def add(self, *records: Record, tag: str | None = None) -> None:
        """Write to the message's dataset."""

    def delete(self, *keys: Scalar) -> None:
        """Delete from the message's dataset, which must be keyed."""

    def emit(self, type: str, *, dataset: str | None = None, body: Any = None) -> None:
        """Send `add`, `update`, `delete` or a handler's message, by default to the same dataset."""
