"""`errors.replay`: try again what `_errors` kept, and take it out of there."""

import time
from collections import Counter

from droonga_py.catalog.schema import ERRORS
from droonga_py.model import times
from droonga_py.model.errors import DroongaError
from droonga_py.model.events import Batch, pack_entry, receipt_for
from droonga_py.model.messages import NODE
from droonga_py.model.values import Record
from droonga_py.plugin import Body, Caller, Command, Request, Role, Write, hookimpl, pack
from droonga_py.plugin.api import Seconds

_PAGE = 2000
_WRITER = Caller("a replay", role=Role.WRITE)


class Replay(Body, frozen=True, kw_only=True):
    query: str | None = None
    since: str | int | float | None = None
    until: str | int | float | None = None
    dry_run: bool = False
    timeout: Seconds = 600


async def replay(request: Request[Replay]) -> Record:
    """An event that fails again makes a new entry. A message that does keeps its old one."""
    body, node = request.body, request.node
    started = times.format_time(time.time_ns())
    search = {"query": body.query, "since": body.since, "until": body.until}
    search |= {"order": "oldest", "limit": _PAGE}
    outcomes: Counter[str] = Counter(replayed=0, failed=0, skipped=0)
    while True:
        page = await node.run({"type": "search", "dataset": ERRORS, "body": search}, NODE)
        write, done = node.write(), []
        entries = [entry for entry in page["events"] if entry["time"] < started]
        for entry in entries:
            error = entry["record"]
            if not isinstance(error.get("record"), dict | str) and "replay" not in error:
                outcomes["skipped"] += 1
            elif body.dry_run:
                outcomes["replayed"] += 1
            else:
                diverted = write.diverted
                try:
                    await _again(request, write, entry["id"], error)
                    done.append(entry["id"])
                    outcomes["replayed" if write.diverted == diverted else "failed"] += 1
                except DroongaError:
                    outcomes["failed"] += 1
        await write.committed()
        if done:
            await node.run({"type": "delete", "dataset": ERRORS, "body": {"ids": done}}, NODE)
        if "cursor" not in page or len(entries) < len(page["events"]):
            return dict(outcomes)
        search["cursor"] = page["cursor"]


async def _again(request: Request[Replay], write: Write, identity: str, error: Record) -> None:
    key = pack(["replay", identity])  # so that a replay that was cut short can be run again
    if "replay" in error:
        await write.committed()
        first = error["replay"].get("key")
        await request.node.run(error["request"], _WRITER, bytes.fromhex(first) if first else key)
        return
    entry = pack_entry(times.parse_moment(error["time"], 0), pack(error["record"]))
    batch = Batch([(error["tag"], 1)], entry, receipt_for(key, 0))
    passed = error.get("passed", ())
    if error.get("routed", True):
        await write.ingest(batch, passed=passed, routed_as=error.get("routed_as"))
    else:
        await write.add(error["dataset"], batch, passed=passed)


@hookimpl
def droonga_commands() -> list[Command[Replay]]:
    return [Command("errors.replay", Replay, Role.ADMIN, replay)]
