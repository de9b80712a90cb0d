"""Random programs, as CUDA graphs and as the same calls in order on NumPy arrays."""

import contextlib
import random

import numpy as np
import pytest

import depengine as de
from tests.gpu.cuda_graphs import compile_calls
from tests.gpu.real import needs_cupy
from tests.gpu.support import GPU
from tests.support import TIMEOUT

pytestmark = needs_cupy

# The numbers stay whole and small, so that every result is exact.
PRIME, SIZE, ARRAYS = 1009.0, 8, 10
KINDS = "mix", "make", "use", "split", "change", "total", "fork", "scratch", "copy"


def mix(a, b, k, out):
    out[...] = (a * k + b + out) % PRIME


def make(a, b):
    return (a * b + a) % PRIME


def split(a, k):
    return (a + k) % PRIME, (a * a) % PRIME


def change(value, a):
    value[...] = (value + a + a) % PRIME


def total(a, k, out):
    out += (a * k) % PRIME


def fork(op_ctx, a, b, out):
    with op_ctx.get_gpu_aux_stream() as aux:
        with aux.get_stream():
            left = (a * a + a) % PRIME
        right = (b * b + b) % PRIME
    out[...] = left + right


def scratch(op_ctx, a, k, out):
    space = op_ctx.requested[0].get_space(a.shape)
    space[...] = a * k
    out[...] = (space + a) % PRIME


class OnEngine:
    def __init__(self, engine):
        self.engine = engine
        self.mix, self.make = de.task(mix, writes="out"), de.task(make)
        self.split, self.change = de.task(split, returns=2), de.task(change, writes="value")
        self.total, self.copy = de.task(total, reduces={"out": np.add}), de.copy

    def fork(self, a, b, out):
        self.engine.push(fork, a, b, out, reads=[a, b], overwrites=[out])

    def scratch(self, a, k, out):
        request = de.ResourceRequest.TEMP_SPACE
        self.engine.push(scratch, a, k, out, reads=[a], overwrites=[out], requests=request)


class InOrder:
    mix, make, split, change, total = map(staticmethod, (mix, make, split, change, total))
    copy = staticmethod(np.copyto)

    def fork(self, a, b, out):
        fork(self, a, b, out)

    def scratch(self, a, k, out):
        out[...] = (a * k + a) % PRIME

    def get_gpu_aux_stream(self):
        return contextlib.nullcontext(self)

    def get_stream(self):
        return contextlib.nullcontext()


def program(seed, steps, calls, data, numbers):
    rng, results = random.Random(seed), []
    for _ in range(steps):
        kind, k = rng.choice(KINDS), rng.choice(numbers)
        starts = [
            2 * SIZE * at + rng.choice([0, 0, 3, SIZE]) for at in rng.sample(range(ARRAYS), 3)
        ]
        a, b, out = [data[start : start + SIZE] for start in starts]
        if kind == "make":
            results.append(calls.make(rng.choice([a, *results[-2:]]), b))
        elif kind == "split":
            results += calls.split(a, k)
        elif kind == "use" and results:
            calls.mix(rng.choice(results[-4:]), b, k, out)
        elif kind == "change" and results:
            calls.change(rng.choice(results[-4:]), a)
        elif kind in ("total", "scratch"):
            getattr(calls, kind)(a, k, out)
        elif kind == "fork":
            calls.fork(a, b, out)
        elif kind == "copy":
            calls.copy(out, a)
        else:
            calls.mix(a, b, k, out)


@pytest.mark.parametrize("seed", range(30))
def test_launches_and_pushes_equal_the_calls_in_order(make_engine, cupy, seed):
    mode = ["threaded", "threaded", "threaded", "serial", "shuffle"][seed % 5]
    engine, rng = make_engine(2, mode=mode, seed=seed), random.Random(-seed)
    expected = np.array([rng.randrange(100) for _ in range(2 * SIZE * ARRAYS)], float)
    data, calls, steps = cupy.asarray(expected), OnEngine(engine), rng.choice([3, 15, 40])
    params = [de.param("n", 2), de.param("f", 3.0), 5.0]
    compiled = compile_calls(
        engine,
        lambda: (
            program(seed, steps, calls, data, params),
            calls.mix(data[:SIZE], params[0], params[1], data[-SIZE:]),
        ),
    )
    assert np.array_equal(data.get(), expected)
    with engine.activate(), GPU:
        for turn in range(5):
            n, f, times = rng.randrange(9), float(rng.randrange(9)), rng.choice([0, 1, 1, 3])
            compiled.launch(times=times, n=n, f=f)
            for _ in range(times):
                program(seed, steps, InOrder(), expected, [n, f, 5.0])
                mix(expected[:SIZE], n, f, expected[-SIZE:])
            pushes = rng.choice([0, 3])
            program(f"{seed} {turn}", pushes, calls, data, [7.0])
            program(f"{seed} {turn}", pushes, InOrder(), expected, [7.0])
    engine.wait_for_all(TIMEOUT)
    assert np.array_equal(data.get(), expected)


@pytest.mark.parametrize("tiles", [12, 50])
def test_many_steps_that_follow_many_others(threaded, cupy, tiles):
    """Such steps are ordered through joins, and may be more than there are branches."""

    def rounds(calls, x, y):
        for source, target in [(x, y), (y, x), (x, y)]:
            for tile in range(tiles):
                calls.mix(source, source[::-1], 2.0, target[tile])

    def summed(a, b, k, out):
        out[...] = ((a * k + b).sum(axis=0) + out) % PRIME

    calls, in_order = OnEngine(threaded), InOrder()
    calls.mix, in_order.mix = de.task(summed, writes="out"), summed
    expected = np.arange(4.0 * tiles).reshape(2, tiles, 2)
    data = cupy.asarray(expected)
    compile_calls(threaded, lambda: rounds(calls, *data)).launch(times=2).result(TIMEOUT)
    for _ in range(2):
        rounds(in_order, *expected)
    assert np.array_equal(data.get(), expected)
