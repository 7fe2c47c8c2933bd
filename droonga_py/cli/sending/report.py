"""What `send` tells the user: progress, a summary, and what became of the events."""

import contextlib
import sys
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC

from droonga_py.cli.arguments import DEFAULT_HTTP
from droonga_py.cli.client import Body, fetch_status
from droonga_py.cli.exits import CommandError
from droonga_py.cli.output import counted, note, write_json
from droonga_py.cli.sending.entries import Cases, Packer
from droonga_py.cli.sending.source import Source
from droonga_py.model.address import Address, is_loopback

_STATUS_TIMEOUT_S = 2


@contextlib.contextmanager
def progress_bar(sources: Sequence[Source]) -> Iterator[Callable[[int], None]]:
    """Give a function to call with the number of events acked so far."""
    typed_in = any(source.is_stdin for source in sources) and sys.stdin.isatty()
    if typed_in or not sys.stderr.isatty():
        yield lambda events: None
        return

    from droonga_py.cli import terminal

    sizes = [source.size_bytes for source in sources if source.size_bytes is not None]
    total = sum(sizes) if len(sizes) == len(sources) else None
    with terminal.progress_bar() as show:
        yield lambda events: show(
            sum(source.read_bytes for source in sources), total, counted(events, "event")
        )


def summarize(packer: Packer, acked_events: int, elapsed_s: float, *, readable: bool) -> None:
    if readable:
        print(f"Sent {counted(acked_events, 'event')} in {elapsed_s:.1f} s.", flush=True)
    else:
        counts = {
            "sent": acked_events,
            "plain": packer.plain.count,
            "without_time": packer.without_time.count,
            "without_zone": packer.without_zone.count,
        }
        write_json([counts])
    _remark(packer.plain, 'held no JSON object and went as {"message": line}', packer)
    field = f"in {packer.time_field}" if packer.time_field else "(see --time-field)"
    _remark(
        packer.without_time, f"had no readable time {field}; the time of arrival is used", packer
    )
    if packer.zone is UTC:
        _remark(packer.without_zone, "had no time zone (see --timezone); UTC is used", packer)


def _remark(cases: Cases, what: str, packer: Packer) -> None:
    if cases.count:
        note(f"{counted(cases.count, 'line')} {what}.")
        if cases.count < packer.lines:
            note(f"  The first: {cases.first}")


class Outcome:
    """An ack does not say whether events were stored, diverted or known already.

    The node's status before and after does, if its HTTP port answers. Other senders move the
    same figures, so these are remarks and never errors.
    """

    def __init__(self, forward: Address, http: Address) -> None:
        self._forward = forward
        self._http = http
        self._before = self._status()

    def remark(self, *, repeatable: bool) -> None:
        before = self._before
        after = before and self._status()
        if not before or not after:
            return
        if (diverted := after["diverted"] - before["diverted"]) > 0:
            note(
                f"Warning: meanwhile the node put {counted(diverted, 'event')} in _errors.",
                "  `droonga errors` shows why.",
            )
        elif repeatable and _stored(after) == _stored(before):
            note(
                "The node holds no more events than before.",
                "  It skips what a file sent within the last hour, unless you add --again.",
            )

    def _status(self) -> Body | None:
        # With only --forward given, the default HTTP port may belong to another node.
        guessed = self._http == DEFAULT_HTTP
        if guessed and not is_loopback(self._forward.host):
            return None
        try:
            status = fetch_status(self._http, _STATUS_TIMEOUT_S)
        except CommandError:
            return None
        forwards = [node.get("listening", {}).get("forward") for node in status["nodes"].values()]
        ports = [Address.parse(forward).port for forward in forwards if forward]
        return None if guessed and self._forward.port not in ports else status


def _stored(status: Body) -> int:
    return sum(dataset["events"] for dataset in status["datasets"].values())
