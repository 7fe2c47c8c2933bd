"""Files that a crash has torn, that a disk has damaged, or that are not this node's to use."""

import random
import subprocess
import time

import pytest

from droonga_py.model.times import UNITS
from droonga_py.store import log
from tests.faults.harness import catalog, census, chunk, problems, shard_folders, store
from tests.forward.wire import NOW, pack
from tests.nodes import PATIENCE, eventually


def flip(path, position):
    content = bytearray(path.read_bytes())
    content[position] ^= 0x10
    path.write_bytes(content)


def test_torn_tails_are_cut_and_the_log_goes_on(start_node):
    tears = {  # of the last record; each in a dataset of its own, so that one restart tries all
        "in_magic": lambda record: record[:2],
        "in_head": lambda record: record[:30],
        "in_entries": lambda record: record[:-200],
        "last_byte": lambda record: record[:-1],
        "zeros": lambda record: bytes(4096),
        "zeroed_end": lambda record: record[:-200] + bytes(200),
        "garbage": lambda record: record[:4] + random.Random(1).randbytes(999),
    }
    routes = [{"match": name, "dataset": name} for name in tears]
    node = start_node(str({"datasets": {name: {} for name in tears}, "routes": routes}))

    def send(name, number):
        with node.connect() as client:
            client.store(name, [[NOW, {"n": number, "pad": "x" * 500}]], str(number))

    def numbers(name):
        return [record["n"] for record in node.records(dataset=name)]

    paths = {name: shard_folders(node, name)[0] / "log" / log.file_name(0) for name in tears}
    kept = {}
    for name, path in paths.items():
        send(name, 1)
        kept[name] = path.read_bytes()
        send(name, 2)
    node.kill()
    for name, path in paths.items():
        path.write_bytes(kept[name] + tears[name](path.read_bytes()[len(kept[name]) :]))

    node.start()
    for name, path in paths.items():
        assert numbers(name) == [1], name
        assert str(path) in node.log()
        for number in (1, 2, 3):
            send(name, number)
    node.kill()
    node.start()
    assert {name: numbers(name) for name in tears} == {name: [1, 2, 3] for name in tears}


def test_damage_inside_a_log_is_reported_and_never_cut(start_node):
    node = start_node(catalog("{shards: 2}"))
    store(node, range(20))
    folder = shard_folders(node)[0]
    healthy = node.call("system.status")["datasets"]["logs"]["shards"][1]["events"]
    node.kill()
    (path,) = folder.glob("log/*")
    flip(path, path.stat().st_size // 2)
    damaged = path.read_bytes()

    node.start()
    reply = node.ask("search")
    assert (reply["statusCode"], reply["body"]["name"]) == (503, "ShardUnavailable")
    assert f"{path} is damaged" in problems(node)
    partial = node.call("search", {"partial": True, "count": True})
    assert partial["count"] == healthy
    assert [missing["shard"] for missing in partial["missing"]] == [folder.name]

    answers = []
    for number in range(20):  # a client that will resend is told so, and is not left hanging
        with node.connect() as client:
            client.socket.settimeout(10)
            client.send(chunk(number, 10))
            answers.append(client.receive())
    assert sum(answer is not None for answer in answers) * 10 == healthy
    for n in range(4):  # what is bound to no shard goes to a sound one
        node.call("add", {"records": [{"chunk": 99, "n": n}]})
    assert node.stop() == 0
    assert path.read_bytes() == damaged

    flip(path, len(damaged) // 2)
    assert census(node.start()) == dict.fromkeys(range(20), 10) | {99: 4}


@pytest.mark.parametrize("name", ["manifest.db", "log/*"])
def test_a_lost_file_takes_its_shard_out_of_service(node, name):
    store(node, [1])
    (folder,) = shard_folders(node)
    assert node.stop() == 0
    (path,) = folder.glob(name)
    if name == "manifest.db":
        path.unlink()
    else:  # as if it were the second file, and the first were gone
        head = log.Head(1, 10, time.time_ns(), [("app", 1)], None)
        log.append(
            int(folder.name, 16), path.with_name(log.file_name(10)), 0, [(head, b"\x92\0\x80")]
        )
        path.unlink()

    assert node.start().ask("search")["statusCode"] == 503
    assert "out of service" in problems(node)


def test_a_damaged_segment_gives_an_error_or_the_right_answer(node):
    store(node, range(3), 300)
    node.call("system.flush")
    search = {"limit": 1000, "count": True}
    right = node.call("search", search)
    eventually(lambda: node.call("system.status")["idle"])
    (path,) = shard_folders(node)[0].glob("segments/*.parquet")
    node.kill()
    sound = path.read_bytes()

    for damage in (lambda: flip(path, len(sound) // 4), lambda: path.write_bytes(sound[:-9])):
        damage()
        reply = node.start().ask("search", search)
        assert reply["statusCode"] >= 500 or reply["body"] == right
        node.kill()
    assert reply["statusCode"] == 503
    assert path.name in reply["body"]["message"]


def refusal(node):
    result = subprocess.run(
        node.command(), cwd=node.folder, capture_output=True, text=True, timeout=PATIENCE
    )
    assert result.returncode != 0
    assert "Traceback" not in result.stderr
    return " ".join(result.stderr.split())


def test_a_locked_folder_and_a_newer_format_are_refused(node):
    store(node, [1])
    assert "locked by another node" in refusal(node)
    assert census(node) == {1: 10}

    node.kill()
    (node.data / "format").write_text("2\n")
    before = {path: path.read_bytes() for path in node.data.rglob("*") if path.is_file()}
    assert "data format 2" in refusal(node)
    assert {path: path.read_bytes() for path in node.data.rglob("*") if path.is_file()} == before


def test_errors_expire_after_seven_days(node):
    (folder,) = shard_folders(node, "_errors")
    node.kill()
    records = [
        (
            log.Head(1, n, time.time_ns() - age * UNITS["d"], [("droonga.error", 1)], None),
            pack([None, {"age": age}]),
        )
        for n, age in enumerate([30, 8, 6, 0])
    ]
    log.append(int(folder.name, 16), folder / "log" / log.file_name(0), 0, records)

    node.start().call("system.flush")

    eventually(lambda: node.records(dataset="_errors") == [{"age": 6}, {"age": 0}])
    eventually(lambda: len(list(folder.glob("segments/*"))) == 2)


@pytest.mark.parametrize("on_error", ["whole", "reason"])
def test_events_that_will_not_be_resent_do_not_wait_for_a_lost_shard(start_node, on_error):
    node = start_node(catalog(f"{{hash: user, shards: 2}}, on_error: {on_error}"))
    folder = shard_folders(node)[0]
    node.kill()
    (folder / "manifest.db").unlink()

    with node.start().connect() as client:
        client.socket.settimeout(10)
        client.send(b"".join(pack(["app", NOW, {"user": user}]) for user in range(20)))
        found = client.call("search", {"partial": True})["events"]

    users = [event["record"]["user"] for event in found]
    errors = node.records("name:ShardUnavailable", "_errors")
    assert 0 < len(users) == 20 - len(errors) < 20
    kept = [error["record"]["user"] for error in errors if "record" in error]
    assert sorted(users + kept) == list(range(20)) if on_error == "whole" else not kept


def test_a_data_folder_that_vanishes_is_a_problem_and_not_a_crash(node):
    away = node.data.rename(node.folder / "away")
    eventually(lambda: "cannot use the data folder" in node.log())
    assert "cannot use the data folder" in problems(node)
    assert node.ask("add", {"records": [{}]})["statusCode"] == 503

    away.rename(node.data)
    store(node, [1])
    assert census(node) == {1: 10}
