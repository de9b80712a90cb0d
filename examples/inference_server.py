"""A trio TCP server whose requests share weights, which can be updated while it serves.

Send one line of JSON: {"x": [...]} for a prediction, or {"scale": 2} to scale the weights.
"""

import argparse
import json
from contextlib import suppress
from functools import partial

import numpy as np
import trio

import depengine as de

INPUTS, OUTPUTS = 64, 10
MOST_BYTES = 16_384


def decode(op_ctx, values, x):
    x[:] = np.array(values, float).reshape(INPUTS)


class Server:
    def __init__(self, engine, timeout):
        self.engine, self.timeout = engine, timeout
        self.weights = np.random.default_rng(0).normal(size=(OUTPUTS, INPUTS))
        self.updates = 0
        # A cancelled update must not fail the weights for everyone else.
        self.model = engine.new_var("model", carries_failure=False)

    def infer(self, op_ctx, x):
        return {"y": (self.weights @ x).tolist(), "updates": self.updates}

    def update(self, op_ctx, scale):
        self.weights *= scale
        self.updates += 1
        return {"updates": self.updates}

    async def answer(self, request):
        await self.engine.capacity()
        async with self.engine.group():  # A timeout cancels only this request's ops.
            if "scale" in request:
                op = self.engine.push(self.update, float(request["scale"]), writes=self.model)
            else:
                x = np.empty(INPUTS)
                self.engine.push(decode, request["x"], x, overwrites=x)
                op = self.engine.push(self.infer, x, reads=[x, self.model])
        return op.result()

    async def handle(self, stream):
        reply = {"error": "timed out"}
        with suppress(trio.BrokenResourceError):
            with trio.move_on_after(self.timeout):
                try:
                    reply = await self.answer(json.loads(await read_line(stream)))
                except (ValueError, TypeError, KeyError, OverflowError, RecursionError) as error:
                    reply = {"error": f"bad request: {error!r}"}
            with trio.move_on_after(self.timeout):
                await stream.send_all(json.dumps(reply).encode() + b"\n")


async def read_line(stream):
    received = bytearray()
    async for chunk in stream:
        received += chunk
        if len(received) > MOST_BYTES:
            raise ValueError(f"longer than {MOST_BYTES} bytes")
        if b"\n" in chunk:
            break
    return received


async def main(port):
    async with de.Engine() as engine, trio.open_nursery() as nursery:
        serve = partial(trio.serve_tcp, Server(engine, timeout=5).handle, port, host="127.0.0.1")
        (listener,) = await nursery.start(serve)
        print("serving on {}:{}".format(*listener.socket.getsockname()))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, default=0, help="by default a free one")
    trio.run(main, parser.parse_args().port)
