"""A real node in a process of its own, on loopback, with its files in one folder."""

import os
import re
import subprocess
import sys
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Self

from droonga_py.client.blocking import Client
from droonga_py.model.address import Address
from droonga_py.model.errors import StartupError
from droonga_py.model.values import Record

_READY = re.compile(r"ready: forward on (\S+), http on (\S+),")
_PATIENCE_S = 60
_POLL_S = 0.005


class LocalNode:
    """Runs for a `with` block. It keeps its ports, its data and its client across restarts."""

    client: Client

    def __init__(self, folder: Path, catalog: str, env: Mapping[str, str] | None = None) -> None:
        self.folder = folder
        self.catalog = folder / "catalog.yaml"
        self.catalog.write_text(catalog, "utf-8")
        self.forward = self.http = Address("127.0.0.1", 0)
        # The caller's own settings are meant for another node.
        self._env = {k: v for k, v in os.environ.items() if not k.startswith("DROONGA_")}
        self._env.update(env or {})
        self._log = folder / "node.log"
        self._log.touch()
        self._process: subprocess.Popen[bytes] | None = None

    def __enter__(self) -> Self:
        self.start()
        self.client = Client(self.forward, token=self._env.get("DROONGA_ADMIN_TOKEN", ""))
        return self

    def __exit__(self, *_: object) -> None:
        self.client.close(flush=False)
        self.kill()

    def start(self) -> None:
        """Return once it serves. Raises StartupError, with the node's log, if it cannot."""
        if self._process is not None:
            raise RuntimeError("the node is running already")
        seen = len(self.log())
        command = [sys.executable, "-m", "droonga_py", "serve", "--node", "test"]
        command += ["--forward", str(self.forward), "--http", str(self.http)]
        with self._log.open("ab") as log:
            self._process = subprocess.Popen(
                command,
                cwd=self.folder,
                env=self._env | {"PYTHONUNBUFFERED": "1"},  # so that a plugin's prints show
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        deadline = time.monotonic() + _PATIENCE_S
        try:
            while not (ready := _READY.search(self.log(), seen)):
                if self._process.poll() is not None or time.monotonic() > deadline:
                    raise StartupError(f"the node did not start:\n{self.log()[seen:]}")
                time.sleep(_POLL_S)
        except BaseException:
            self.kill()
            raise
        self.forward, self.http = map(Address.parse, ready.groups())

    def kill(self) -> None:
        """End it as `kill -9` does."""
        if self._process is not None:
            self._process.kill()
            self._process.wait()
            self._process = None

    def settle(self) -> None:
        """Wait until the client's events are stored, and all that handlers emit is delivered."""
        self.client.call("system.flush")

    def records(self, dataset: str = "logs", query: str | None = None) -> list[Record]:
        """Settle, and give every record that matches, oldest first."""
        self.settle()
        pages = self.client.pages(dataset, query, order="oldest")
        return [record for page in pages for record in page.records]

    def errors(self, query: str | None = None) -> list[Record]:
        """Settle, and give what went to `_errors`."""
        return self.records("_errors", query)

    def log(self) -> str:
        """What the node and its plugins have logged and printed."""
        return self._log.read_text("utf-8", "replace")
