"""Runs `droonga` as users do: in a process of its own, in a pipe or on a terminal."""

import contextlib
import json
import os
import pty
import re
import subprocess
import sys
from typing import NamedTuple

from tests.nodes import PATIENCE

DROONGA = [sys.executable, "-m", "droonga_py"]


class Result(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def rows(self):
        assert self.code == 0, self.err
        return [json.loads(line) for line in self.out.split("\n")[:-1]]


class Shell:
    """Commands run in `folder`, and reach only `node`, whatever the caller's variables say."""

    def __init__(self, folder, node=None, **variables):
        self.folder = folder
        self.env = {"PATH": os.environ["PATH"], "TERM": "xterm", "COLUMNS": "200"}
        self.env |= {"PYTHONUTF8": "1", "TMPDIR": str(folder)}
        self.env |= {"PYTHONPATH": os.environ.get("PYTHONPATH", "")}
        if node is not None:
            self.env |= {"DROONGA_FORWARD": str(node.forward), "DROONGA_HTTP": str(node.http)}
        self.env |= variables

    def start(self, *arguments):
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        return subprocess.Popen([*DROONGA, *arguments], cwd=self.folder, env=self.env, **pipes)

    def run(self, *arguments, stdin=b""):
        return finish(self.start(*arguments), stdin)

    def screen(self, *arguments):
        """What the command writes to a terminal, escape sequences included."""
        return self.on_terminal([*DROONGA, *arguments])

    def on_terminal(self, command):
        ours, theirs = pty.openpty()
        streams = dict.fromkeys(["stdin", "stdout", "stderr"], theirs)
        with subprocess.Popen(command, cwd=self.folder, env=self.env, **streams):
            os.close(theirs)
            shown = b""
            with contextlib.suppress(OSError):  # how Linux says that the other side has closed
                while data := os.read(ours, 1 << 16):
                    shown += data
        os.close(ours)
        return shown.decode().replace("\r\n", "\n")


def finish(process, stdin=None):
    try:
        out, err = process.communicate(stdin, PATIENCE)
    finally:
        process.kill()
    assert b"Traceback" not in err, err.decode()
    return Result(process.returncode, (out or b"").decode(), err.decode())


def without_colours(screen):
    return re.sub(r"\x1b\[[\d;]*m", "", screen)
