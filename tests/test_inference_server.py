import gc
import json
import runpy
import threading
from functools import partial
from pathlib import Path

import numpy as np
import trio

import depengine as de
from tests import probes
from tests.support import TIMEOUT, held

Server = runpy.run_path(str(Path(__file__).parents[1] / "examples/inference_server.py"))["Server"]

MALFORMED = [
    b"not json\n",
    b"\xff\xfe\xfd\n",
    b'{"x": [1, 2]}\n',
    b'{"x": "text"}\n',
    b"[]\n",
    b"7\n",
]


async def serve(nursery, server):
    (listener,) = await nursery.start(partial(trio.serve_tcp, server.handle, 0, host="127.0.0.1"))
    return listener.socket.getsockname()[1]


async def ask(port, request, hang_up=False):
    async with await trio.open_tcp_stream("127.0.0.1", port) as stream:
        is_raw = isinstance(request, bytes)
        await stream.send_all(request if is_raw else json.dumps(request).encode() + b"\n")
        return None if hang_up else json.loads(b"".join([chunk async for chunk in stream]))


async def test_two_hundred_clients_of_every_kind():
    async def client(index):
        x = np.random.default_rng(index).normal(size=64)
        if index % 10 == 0:
            assert "bad request" in (await ask(port, MALFORMED[index // 10 % 6]))["error"]
        elif index % 10 == 1:
            await ask(port, {"x": x.tolist()} if index % 20 == 1 else b'{"x', hang_up=True)
        elif index % 50 == 2:
            assert (await ask(port, {"scale": 2}))["updates"] >= 1
        else:
            reply = await ask(port, {"x": x.tolist()})
            assert np.allclose(reply["y"], weights @ x * 2 ** reply["updates"])

    def leftovers():
        gc.collect()
        return sum(
            issubclass(type(thing), (de.Op, de.Group, probes.GroupState))
            for thing in gc.get_objects()
        )

    threads, before = set(threading.enumerate()), leftovers()
    with trio.fail_after(TIMEOUT):
        async with de.Engine(2, max_pending=32) as engine, trio.open_nursery() as nursery:
            server = Server(engine, TIMEOUT)
            weights, port = server.weights.copy(), await serve(nursery, server)
            async with trio.open_nursery() as clients:
                for index in range(200):
                    clients.start_soon(client, index)
            nursery.cancel_scope.cancel()
    stats = engine.stats()
    assert [stats[count] for count in ("pending", "running", "unreported", "threads")] == [0] * 4
    assert not [t for t in set(threading.enumerate()) - threads if t.name.startswith("depengine")]
    assert server.updates == 4 and leftovers() <= before


async def test_a_request_that_times_out_harms_no_other(threaded, nursery):
    server = Server(threaded, timeout=0.05)
    port = await serve(nursery, server)
    with held(threaded, writes=server.model):
        assert await ask(port, {"scale": 2}) == {"error": "timed out"}
    server.timeout = TIMEOUT
    assert (await ask(port, {"x": [0] * 64})) == {"y": [0] * 10, "updates": 0}
