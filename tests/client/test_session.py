"""The client's decisions, on a clock that the test sets."""

import msgpack
import pytest

from droonga_py.client import requests, steps
from droonga_py.client.session import Session
from droonga_py.client.wire import failure
from droonga_py.model.errors import DroongaError, NotFound


def asking(request, addresses="a:1"):
    session = Session(addresses, timeout_s=60, buffer_bytes=1000)
    message = steps.prepare(session, request, None)
    session.submit([message], 0)
    return session, message


def test_every_address_is_tried_before_a_pause_that_grows_to_a_bound():
    session, _ = asking(requests.find("users", [1]), "a:1,b:1")
    now, hosts, pauses = 0, [], []
    for _ in range(40):
        hosts.append(session.dial(now).host)
        session.broken(ConnectionError(), now)
        pauses.append(session.due_at() - now)
        now = session.due_at()
    assert hosts == ["a", "b"] * 20
    assert set(pauses[::2]) == {0}
    assert pauses[1] <= 0.1 and 1 <= pauses[-1] <= max(pauses) <= 2


@pytest.mark.parametrize(
    ("status", "name", "tries"),
    [(503, "Busy", range(20, 45)), (503, "WorkerLost", [3]), (504, "Timeout", [1])],
)
def test_a_refused_message_goes_again_unchanged_but_not_for_ever(status, name, tries):
    session, message = asking(requests.add("logs", ["a"]))
    session.connected(0)
    now, sent = 0, []
    while message.reply is None:
        sent.append(session.outgoing(now))
        reply = {"inReplyTo": message.id, "statusCode": status, "body": {"name": name}}
        for byte in msgpack.packb(["droonga.message", 0, reply]):
            session.received(bytes([byte]), now)
        now = session.due_at()
    assert set(sent) == {message.frame}
    assert len(sent) in tries


def test_a_message_with_a_long_timeout_is_waited_for():
    session, _ = asking(requests.collect("logs", timeout=600))
    session.connected(0)
    session.outgoing(630)
    assert session.give_up_at(0) == 660
    with pytest.raises(TimeoutError):
        session.outgoing(640)


def test_a_pipeline_is_one_write():
    session, first = asking(requests.find("users", [0]))
    rest = [steps.prepare(session, requests.find("users", [n]), None) for n in range(1000)]
    session.submit(rest, 0)
    session.connected(0)
    assert session.outgoing(0) == b"".join(message.frame for message in [first, *rest])


@pytest.mark.parametrize(
    ("status", "name", "base"), [(404, "NoSuchCart", NotFound), (402, "difflib", DroongaError)]
)
def test_a_failure_of_a_plugins_own_keeps_its_name_and_status(status, name, base):
    error = failure(status, {"name": name, "message": "why"})
    assert isinstance(error, base)
    assert (error.status, error.name, str(error)) == (status, name, "why")
