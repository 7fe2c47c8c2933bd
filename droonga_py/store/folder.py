"""The data folder: its lock, its format version and the node's own state."""

import fcntl
import secrets
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import msgspec

from droonga_py.catalog.schema import Catalog
from droonga_py.model.errors import ShardUnavailable, StartupError
from droonga_py.store import files

FORMAT = 1


class Layout(msgspec.Struct, frozen=True):
    """One generation of a dataset's shards. A key's shard is its hash modulo their number."""

    hash: str | None
    shards: tuple[str, ...]
    key: str | None = None


class State(msgspec.Struct, frozen=True):
    copy: str  # tells a wiped folder from the one that a node had before
    catalog: Catalog | None = None  # the last good one
    layouts: dict[str, list[Layout]] = {}  # by dataset, the oldest first
    seen: Catalog | None = None  # the file, as it was last read
    dropped: tuple[str, ...] = ()  # shards whose folders may be left over


class DataFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.shards = path / "shards"
        self._state_file = path / "state.json"

    def load(self) -> State:
        try:
            return msgspec.json.decode(self._state_file.read_bytes(), type=State)
        except (OSError, ValueError) as error:
            raise StartupError(f"cannot read {self._state_file}: {error}") from None

    def save(self, state: State) -> None:
        files.replace(self._state_file, msgspec.json.format(msgspec.json.encode(state)))

    def space(self) -> tuple[int, int]:
        """The free and the total bytes of the folder's disk. Raises ShardUnavailable."""
        try:
            usage = shutil.disk_usage(self.path)
        except OSError as error:
            raise ShardUnavailable(
                f"cannot use the data folder {self.path}: {error.strerror}"
            ) from None
        return usage.free, usage.total

    def prepare(self) -> None:
        marker = self.path / "format"
        if not marker.exists():
            if self.shards.exists() and any(self.shards.iterdir()):
                raise StartupError(f"{marker} is missing, though the folder holds shards")
            files.make_folder(self.shards)
            self.save(State(secrets.token_hex(8)))
            files.replace(marker, b"%d\n" % FORMAT)
            files.sync(self.path.parent)
        elif (found := marker.read_text(errors="replace").strip()) != str(FORMAT):
            raise StartupError(
                f"{self.path} has data format {found[:20]}, and this release reads format "
                f"{FORMAT}; run the release that wrote it, or a newer one"
            )


@contextmanager
def open_folder(path: Path) -> Iterator[DataFolder]:
    """Create the folder if need be, and keep other nodes out of it."""
    folder = DataFolder(path.resolve())
    with ExitStack() as stack:
        try:
            path.mkdir(mode=0o700, parents=True, exist_ok=True)  # logs hold secrets
            lock = stack.enter_context((path / "lock").open("a"))
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            folder.prepare()
        except BlockingIOError:
            raise StartupError(f"the data folder {path} is locked by another node") from None
        except OSError as error:
            raise StartupError(f"cannot use the data folder {path}: {error.strerror}") from None
        yield folder
