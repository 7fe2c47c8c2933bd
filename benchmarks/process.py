"""A server and all its descendants: start, stop, CPU time and memory."""

import os
import pwd
import signal
import subprocess
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self

import psutil  # type: ignore[import-untyped]

from benchmarks.errors import BenchmarkError

_STOP_TIMEOUT = 120


class Server:
    def __init__(
        self,
        command: Sequence[str | Path],
        env: Mapping[str, str],
        log: Path,
        user: pwd.struct_passwd | None = None,
    ) -> None:
        self._log = log
        with log.open("ab") as output:
            self._child = subprocess.Popen(
                command,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                user=user.pw_uid if user else None,
                group=user.pw_gid if user else None,
                extra_groups=[] if user else None,
                start_new_session=True,  # a group of its own, so that all of it can be killed
            )

    def check_alive(self) -> None:
        if (status := self._child.poll()) is not None:
            output = self._log.read_text(errors="replace")[-3000:]
            raise BenchmarkError(f"the server exited with status {status}:\n{output}")

    def stop(self) -> None:
        self._child.terminate()
        try:
            self._child.wait(_STOP_TIMEOUT)
        except subprocess.TimeoutExpired:
            os.killpg(self._child.pid, signal.SIGKILL)
            self._child.wait()

    def cpu_seconds(self) -> float:
        """User and system time so far, that of children which have ended included."""
        total = 0.0
        for process in self._processes():
            with suppress(psutil.NoSuchProcess):
                times = process.cpu_times()
                total += times.user + times.system + times.children_user + times.children_system
        return total

    def pss_bytes(self) -> int:
        """Proportional set size: it counts shared pages once, and mapped files too."""
        total = 0
        for process in self._processes():
            with suppress(psutil.NoSuchProcess):
                total += process.memory_full_info().pss
        return total

    def _processes(self) -> list[psutil.Process]:
        with suppress(psutil.NoSuchProcess):
            root = psutil.Process(self._child.pid)
            return [root, *root.children(recursive=True)]
        return []


class PeakMemory:
    """Samples a server's PSS for the length of a `with` block, using at most `share` of a core."""

    def __init__(self, server: Server, share: float) -> None:
        self.bytes = 0
        self._server = server
        self._share = share
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._watch)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()
        self._thread.join()
        self._sample()

    def _watch(self) -> None:
        # Reading PSS walks the page tables, so its cost grows with the server: pause to match.
        while not self._done.wait(self._sample() * (1 / self._share - 1)):
            pass

    def _sample(self) -> float:
        """Return the CPU seconds that it took."""
        began = time.thread_time()
        self.bytes = max(self.bytes, self._server.pss_bytes())
        return time.thread_time() - began
