"""Send log files or standard input to a node, and wait until it has stored them.

  droonga send app.web access.log events.jsonl.gz
  tail -F app.log | droonga send app.web

A line is a JSON object, or else is sent as {"message": line}. A JSON array of objects works too.
After a failure, run the same command again: within an hour, a file's lines are stored once.
"""

import argparse
import contextlib
import os
import time
import zoneinfo
from collections.abc import Iterator
from datetime import UTC, tzinfo

from droonga_py.cli.arguments import Parser, seconds
from droonga_py.cli.exits import BadInput, CommandError, Exit
from droonga_py.cli.output import counted, for_people, note
from droonga_py.cli.sending.delivery import Delivery, make_chunk
from droonga_py.cli.sending.entries import Packer
from droonga_py.cli.sending.lines import split
from droonga_py.cli.sending.report import Outcome, progress_bar, summarize
from droonga_py.cli.sending.source import Source
from droonga_py.client.wire import Chunk, check_tag
from droonga_py.model.errors import InvalidRequest

_CHUNK_EVENTS = 5000


def configure(parser: Parser) -> None:
    add = parser.add_argument
    add("tag", metavar="TAG", help="the events' tag, by which the catalog routes them")
    add("files", metavar="FILE", nargs="*", default=["-"], help="default: -, standard input")
    add("--time-field", metavar="NAME", help="default: time, timestamp, ts and the like")
    add("--timezone", metavar="ZONE", type=_zone, help="of times that name none (default: UTC)")
    add("--again", action="store_true", help="store a file's lines even if they were just sent")
    about = "give up after this long without an ack (default: 60)"
    add("--timeout", metavar="SECONDS", type=seconds, default=60.0, help=about)
    parser.add_forward()
    parser.add_http()
    parser.add_json()


def run(args: argparse.Namespace) -> Exit:
    _check_tag(args.tag, args.files)
    sources = [Source(name) for name in args.files]
    repeatable = not args.again and all(source.identity for source in sources)
    packer = Packer(args.time_field, args.timezone or UTC)
    started = time.monotonic()
    with contextlib.closing(Delivery(args.forward, args.timeout)) as delivery:
        outcome = Outcome(args.forward, args.http)
        try:
            _deliver(args, sources, packer, delivery)
        except (CommandError, KeyboardInterrupt):
            if packer.lines:
                note(f"Stopped after the node acked {counted(delivery.acked_events, 'event')}.")
                if repeatable:
                    note("  Within an hour, the same command stores only the rest.")
                outcome.remark(repeatable=False)
            raise
    elapsed_s = time.monotonic() - started
    summarize(packer, delivery.acked_events, elapsed_s, readable=for_people(args.json))
    outcome.remark(repeatable=repeatable and packer.lines > 0)
    return Exit.OK


def _deliver(
    args: argparse.Namespace, sources: list[Source], packer: Packer, delivery: Delivery
) -> None:
    with progress_bar(sources) as show_progress:

        def drain() -> None:
            delivery.drain()
            show_progress(delivery.acked_events)

        try:
            for source in sources:
                origin = (None if args.again else source.identity) or os.urandom(16)
                batches = map(packer.pack, split(source.blocks(on_idle=drain), source.name))
                for chunk in _chunks(args.tag, batches, origin):
                    delivery.send(chunk)
                    show_progress(delivery.acked_events)
        except BadInput:
            drain()  # so that all before the fault is known to be stored
            raise
        drain()


def _chunks(tag: str, batches: Iterator[list[bytes]], origin: bytes) -> Iterator[Chunk]:
    position = 0
    for batch in batches:
        for start in range(0, len(batch), _CHUNK_EVENTS):
            chunk = make_chunk(tag, batch[start : start + _CHUNK_EVENTS], origin, position)
            position += chunk.events
            yield chunk


def _check_tag(tag: str, files: list[str]) -> None:
    try:
        check_tag(tag)
    except InvalidRequest as error:
        raise BadInput(str(error)) from None
    # Left alone, `droonga send app.log` would wait in silence for someone to type.
    if files == ["-"] and os.isatty(0) and os.path.isfile(tag):  # noqa: PTH113 (never raises)
        raise BadInput(f"a tag comes before the file: droonga send TAG {tag}")


def _zone(name: str) -> tzinfo:
    try:
        return zoneinfo.ZoneInfo(name)
    except (zoneinfo.ZoneInfoNotFoundError, ValueError, OSError):
        raise argparse.ArgumentTypeError(f"{name} is not a zone such as Europe/Paris") from None
