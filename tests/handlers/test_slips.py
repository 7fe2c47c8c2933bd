"""What plugins do by mistake, or in ways that are easy to overlook, costs only their own call."""

from concurrent.futures import ThreadPoolExecutor

import msgpack
import psutil
import pytest
import trio
import trio.testing

from droonga_py.model.errors import CatalogError
from droonga_py.node.check import check_catalog
from droonga_py.proxy.claims import Claims
from tests.handlers.plugged import errors, find, saved, start_plugged, write_plugin
from tests.nodes import eventually

PLUGIN = """
    import enum
    from concurrent.futures import ThreadPoolExecutor

    class Word(str, enum.Enum):
        KEY = "enum"
        UPDATE = "update"

    class Refusal(droonga.InvalidRequest):
        pass

    @droonga.handler("odd")
    def odd(message, context):
        match key := message.body["key"]:
            case "fork":
                os.fork()
            case "print":
                print("printed by a plugin")
            case "enum":
                context.add(context.find(Word.KEY) or {"id": Word.KEY})
                context.emit(Word.UPDATE, body={"key": Word.KEY, "set": {"n": 1}})
            case "threads":
                with ThreadPoolExecutor(8) as threads:
                    assert not any(threads.map(context.find, range(9000, 9500)))
            case "refuse":
                raise Refusal(Word.KEY)
            case "surrogate":
                raise ValueError("\\udc80")
            case "eat":
                bytearray(1 << 40)
            case "pid":
                return os.getpid()
            case "poll":
                while True:
                    context.search("absent")
            case "spy":
                return context.search(dataset="_errors")
            case "die":
                with open(__file__ + ".deaths", "a") as deaths:
                    deaths.write("x")
                os._exit(1)
        return key

    @droonga.handler("number")
    def number(message, context):
        context.add({"n": len(context.search("n:*", limit=1000))})

    @droonga.handler("put")
    def put(message, context):
        context.add(*message.body["records"])

    @droonga.handler("burst", route="any")
    def burst(message, context):
        if message.body.get("lit", True):
            for n in range(message.body["width"]):
                context.emit("burst", body=message.body | {"lit": n == 0})

    @droonga.handler("hot")
    def hot(message, context):
        if message.body.get("pad") is None:
            for _ in range(10):
                context.emit("hot", body={"key": "hot", "pad": "x" * 2**20})

    @droonga.handler("stall", route="any")
    def stall(message, context):
        open(f"{__file__}.stalled.{os.getpid()}", "w").close()
        while not os.path.exists(__file__ + ".go"):
            time.sleep(0.01)

    @droonga.adapter(type="search")
    def redirect(message):
        if message.body.get("query") == "deadly":
            os._exit(1)
        time.sleep(message.body.pop("sleep", 0))
        message.dataset = message.body.pop("of", message.dataset)
"""
CATALOG = """
    datasets:
      logs:
      users: {key: id, partition: {shards: 3}}
    routes:
      - {match: quiet, dataset: logs, on_error: reason, handle: {type: odd, dataset: users, key: k}}
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("plugins")


@pytest.fixture(scope="module")
def node(start_shared_node, folder):
    return start_plugged(start_shared_node, folder, PLUGIN, CATALOG)


def odd(node, key):
    return node.ask("odd", {"key": key}, "users")


def pipelined(node, type, bodies, dataset="users"):
    envelope = {"type": type, "dataset": dataset, "replyTo": "self"}
    messages = [[0, envelope | {"body": body}] for body in bodies]
    with node.connect() as client:
        client.send(msgpack.packb(["droonga.message", messages]))
        return [client.receive()[2] for _ in messages]


@pytest.mark.parametrize("key", ["fork", "enum", "threads"])
def test_replies_stay_with_their_calls(node, key):
    keys = [key, "a", "b", "c"]
    assert [odd(node, one)["body"] for one in keys] == keys


def test_a_fork_that_returns_does_not_linger(node):
    odd(node, "fork")
    workers = psutil.Process(node.process.pid).children()
    eventually(
        lambda: all(c.status() == psutil.STATUS_ZOMBIE for w in workers for c in w.children())
    )


def test_a_print_reaches_the_log(node):
    odd(node, "print")
    assert "printed by a plugin" in node.log()


def test_errors_of_any_class_and_text_are_reported(node):
    assert odd(node, "refuse")["statusCode"] == 400
    assert "ValueError: \\udc80" in odd(node, "surrogate")["body"]["message"]


def test_a_worker_that_ran_out_of_memory_is_replaced(node):
    before, _, after = pipelined(node, "odd", [{"key": key} for key in ("pid", "eat", "pid")])
    assert before["body"] != after["body"]


def test_a_loop_of_searches_is_stopped_like_any_other(node):
    assert "took more than 5 s" in odd(node, "poll")["body"]["message"]


def test_a_deadly_call_among_many_costs_two_workers(node, folder):
    replies = pipelined(node, "odd", [{"key": key} for key in [*range(99), "die", *range(99)]])
    assert [reply["statusCode"] for reply in replies] == [200] * 99 + [500] + [200] * 99
    assert (folder / "mine.py.deaths").read_text() == "xx"


def test_a_search_sees_the_calls_before_it(node):
    with ThreadPoolExecutor(3) as clients:
        list(clients.map(lambda _: pipelined(node, "number", [{"key": 1}] * 5, "logs"), range(3)))
    assert [record["n"] for record in node.records("n:*")] == list(range(15))


def test_a_write_to_another_shard_does_not_overtake_a_later_call(node):
    keys = [f"k{n}" for n in range(9)]
    first = {"key": "k0", "records": [{"id": key, "v": 1} for key in keys]}
    pipelined(node, "put", [first, *({"key": k, "records": [{"id": k, "v": 2}]} for k in keys)])
    assert [find(node, key)["v"] for key in keys] == [2] * 9


@pytest.mark.parametrize(("width", "size"), [(400, 1), (4, 2**20)])
def test_emits_that_fan_out_are_stopped(node, width, size):
    node.call("burst", {"width": width, "pad": "x" * size}, None)
    (error,) = errors(node, f"request.body.width:{width}")
    assert "fan out" in error["reason"]


def test_a_call_that_waits_for_the_outbox_does_not_hold_the_key_that_empties_it(node):
    replies = pipelined(node, "hot", [{"key": "hot"}] * 9)
    assert [reply["statusCode"] for reply in replies] == [200] * 9
    assert not errors(node, "request.type:hot")


def test_a_stalled_handler_leaves_a_worker_to_the_others(node, folder):
    with ThreadPoolExecutor(12) as clients:
        stalled = [clients.submit(node.ask, "stall") for _ in range(12)]
        eventually(lambda: len(list(folder.glob("*.stalled.*"))) >= 3)
        node.call("update", {"key": "free"}, "users")
        (folder / "mine.py.go").touch()
    assert {one.result()["statusCode"] for one in stalled} == {200}


def test_a_slow_or_deadly_message_adapter_costs_no_other_message(node):
    bodies = [{"sleep": 0.6}, {}, {"query": "deadly"}, {}, "not a map"]
    replies = pipelined(node, "search", bodies)
    assert [reply["statusCode"] for reply in replies] == [200, 200, 500, 200, 400]
    assert "the adapter redirect" in replies[2]["body"]["message"]


def test_a_save_reaches_the_emits_that_are_queued_behind_a_slow_handler(start_node, tmp_path):
    source = """
        @droonga.handler("slow", route="any")
        def slow(message, context):
            for _ in range(0 if message.hops else 999):
                context.emit("slow")
            time.sleep(message.hops)
    """
    node = start_plugged(start_node, tmp_path, source, "datasets: {logs: }")
    node.call("slow")
    saved(node, lambda: write_plugin(tmp_path, source.replace("sleep(message.hops)", "sleep(0)")))
    assert not errors(node)


def test_a_claim_that_gives_up_lets_nobody_past_the_holder():
    claims, entered = Claims(), []

    async def claim(name, delay, patience):
        await trio.sleep(delay)
        with trio.move_on_after(patience):
            async with claims.holding(["key"]):
                entered.append((name, trio.current_time()))
                await trio.sleep(10)

    async def main():
        async with trio.open_nursery() as tasks:
            for task in [("a", 0, 99), ("x", 1, 2), ("b", 2, 99), ("y", 4, 1), ("c", 6, 99)]:
                tasks.start_soon(claim, *task)

    trio.run(main, clock=trio.testing.MockClock(autojump_threshold=0))
    assert entered == [("a", 0), ("b", 10), ("c", 20)]


def test_a_routes_on_error_covers_its_handler(node):
    with node.connect() as client:
        client.store("quiet", [[1, {"secret": "s3cret"}]])
    (error,) = errors(node, '"needs a key"')
    assert "s3cret" not in str(error)


def test_errors_stay_the_admins(start_node, tmp_path):
    write_plugin(tmp_path, PLUGIN)
    tokens = {f"DROONGA_{role.upper()}_TOKEN": role for role in ("write", "read")}
    node = start_node(f"plugins: [{tmp_path}]\ndatasets: {{logs: }}", env=tokens)
    assert node.ask("search", {"of": "logs"}, token="read")["statusCode"] == 200
    assert node.ask("search", {"of": "_errors"}, token="read")["statusCode"] == 403
    assert 'role="admin"' in node.ask("odd", {"key": "spy"}, token="write")["body"]["message"]


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ('handler("a")\nasync def f(message, context): pass', "is async"),
        ("adapter\nasync def f(event): yield event", "is async"),
        ('handler("a")\ndef f(message, context): yield 1', "yields"),
        ('handler("a")\ndef f(message): pass', r"must take \(message, context\)"),
        ("adapter\ndef f(event, context): pass", r"must take \(event\)"),
        ('handler("a", reduce=sum)\ndef f(message, context): pass', 'route="all"'),
        ('adapter(type="serach")\ndef f(message): pass', "did you mean 'search'"),
    ],
)
def test_a_function_that_could_never_run_is_refused_with_its_line(tmp_path, source, cause):
    write_plugin(tmp_path, f"@droonga.{source}")
    (tmp_path / "catalog.yaml").write_text("plugins: [.]")
    with pytest.raises(CatalogError, match=rf"mine\.py, line 3.*{cause}"):
        check_catalog(tmp_path / "catalog.yaml")
