"""Each test that takes `connect` runs with the blocking client and with the trio client."""

import contextlib
import inspect
import socket
from concurrent.futures import Future, ThreadPoolExecutor

import pytest
import trio

import droonga_py as droonga


class InTrio:
    """An AsyncClient, called from a thread beside its event loop."""

    def __init__(self, client, token):
        self._client, self._token = client, token

    def __getattr__(self, name):
        async def run(args, options):
            result = getattr(self._client, name)(*args, **options)
            return [item async for item in result] if inspect.isasyncgen(result) else await result

        return lambda *args, **options: trio.from_thread.run(
            run, args, options, trio_token=self._token
        )


@contextlib.contextmanager
def in_trio(*args, **options):
    opened, done = Future(), trio.Event()

    async def hold():
        with trio.CancelScope() as scope:
            async with droonga.open_client(*args, **options) as client:
                opened.set_result((client, trio.lowlevel.current_trio_token()))
                await done.wait()
                scope.cancel()

    with ThreadPoolExecutor() as pool:
        holding = pool.submit(trio.run, hold)
        client, token = opened.result(60)
        try:
            yield InTrio(client, token)
        finally:
            token.run_sync_soon(done.set)
            holding.result()


@contextlib.contextmanager
def blocking(*args, **options):
    client = droonga.Client(*args, **options)
    try:
        yield client
    finally:
        client.close(flush=False)


@pytest.fixture(params=[blocking, in_trio])
def connect(request):
    with contextlib.ExitStack() as stack:
        yield lambda *args, **options: stack.enter_context(request.param(*args, **options))


@pytest.fixture
def dead_address():
    """A port that is ours and on which nothing listens."""
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{holder.getsockname()[1]}"
