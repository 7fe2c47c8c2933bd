"""A bar on the terminal while the node works on a message."""

import contextlib
import sys
import threading
from collections.abc import Iterator

from droonga_py.cli.client import Body, fetch_status
from droonga_py.cli.exits import CommandError
from droonga_py.model.address import Address

_POLL_S = 0.25  # quick work ends before the first poll, and costs no import of rich
_STATUS_TIMEOUT_S = 2


@contextlib.contextmanager
def showing_progress(address: Address, message_id: str) -> Iterator[None]:
    if not sys.stderr.isatty():
        yield
        return
    over = threading.Event()
    watcher = threading.Thread(target=_draw, args=(_reports(address, message_id, over),))
    watcher.start()
    try:
        yield
    finally:
        over.set()
        watcher.join()  # it puts the cursor back


def _reports(address: Address, message_id: str, over: threading.Event) -> Iterator[Body]:
    while not over.wait(_POLL_S):
        with contextlib.suppress(CommandError):  # the message itself will tell what is wrong
            running = fetch_status(address, _STATUS_TIMEOUT_S).get("running", [])
            yield from (work for work in running if work["id"] == message_id)


def _draw(reports: Iterator[Body]) -> None:
    if (work := next(reports, None)) is None:
        return
    from droonga_py.cli.terminal import progress_bar

    with progress_bar() as show:
        while work:
            show(work["done"], work["total"] or None, f"{work['done']:,} of {work['total']:,}")
            work = next(reports, None)
