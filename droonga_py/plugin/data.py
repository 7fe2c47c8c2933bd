"""How a command reads a node's datasets, and deletes from them."""

from contextlib import AbstractAsyncContextManager
from typing import TYPE_CHECKING, Any, Protocol

from droonga_py.model.values import Record
from droonga_py.query.plans import Selection
from droonga_py.store.sources import ShardView

if TYPE_CHECKING:
    from droonga_py.plugin.api import Write


class Data(Protocol):
    def reading(
        self, dataset: str, selection: Selection, *, partial: bool, shard: str | None = None
    ) -> AbstractAsyncContextManager[tuple[list[ShardView], list[Record]]]:
        """Views of the shards that matter, or of the one with the id `shard`, whose files stay.

        Beside them come the shards that are missing, if `partial` allows any.
        """

    async def scan(
        self,
        dataset: str,
        selection: Selection,
        function: str,
        plan: Any,
        *,
        partial: bool,
        shard: str | None = None,
    ) -> tuple[Any, list[Record]]:
        """The result of `module:function(views, selection, plan)`, and the missing shards."""

    async def find(self, dataset: str, keys: list[str], write: "Write") -> list[Record | None]:
        """Tell nobody the answer before `write` has committed: it may rest on queued writes."""

    async def delete_keys(
        self, dataset: str, keys: list[str], write: "Write", receipt: bytes | None, *, dry_run: bool
    ) -> int:
        """Queue the delete in `write`, and count the records. A repeat gives the first count."""

    async def delete_matches(
        self,
        dataset: str,
        selection: Selection,
        ids: dict[int, list[int]] | None,
        receipt: bytes | None,
        *,
        dry_run: bool,
    ) -> int:
        """Delete what matches and, if there are `ids`, is among those offsets of those logs."""

    def size(self, dataset: str) -> Record:
        """Its `events` and `bytes`."""

    async def replace_records(self, dataset: str, keys: list[str], records: list[bytes]) -> None:
        """Make a keyed dataset of one shard hold exactly these packed records, in one step."""

    async def catch_up(self) -> None:
        """Make the counts in status exact."""
