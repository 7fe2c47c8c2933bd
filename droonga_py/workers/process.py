"""The main loop of a worker: take a call, run it, send back its result or its error."""

import gc
import importlib
import io
import os
import pkgutil
import signal
import sys
import threading
import traceback
from typing import Any

from droonga_py.model.errors import DroongaError, TooLarge
from droonga_py.workers.channel import open_channel, retiring


def main(descriptor: int, niceness: int, modules: list[str]) -> None:
    # A service manager signals every process; it is for the node to end its workers, in order.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    os.nice(niceness)
    if isinstance(sys.stdout, io.TextIOWrapper):  # a worker never exits in a way that flushes
        sys.stdout.reconfigure(line_buffering=True)
    threading.Thread(target=_exit_with_node, daemon=True).start()
    for module in modules:
        importlib.import_module(module)
    gc.freeze()
    gc.set_threshold(200_000)  # decoding makes many objects and no cycles
    channel = open_channel(descriptor)
    call = channel.exchange(None)
    while True:
        call = channel.exchange((*_outcome(*call), retiring.is_set()))


def _exit_with_node() -> None:
    os.read(sys.stdin.fileno(), 1)  # the node holds the other end, and never writes
    os._exit(0)


def _outcome(function: str, arguments: tuple[Any, ...]) -> tuple[Any, Exception | None]:
    try:
        return pkgutil.resolve_name(function)(*arguments), None
    except DroongaError as error:
        return None, error
    except MemoryError:
        return None, TooLarge("the work needs more memory than the machine has")
    except OSError as error:
        return None, DroongaError(str(error))
    except Exception as error:
        traceback.print_exc()
        return None, DroongaError(f"{function} failed: {error!r}")


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]), sys.argv[3:])
