"""Random programs with graphs give what running their steps in order gives."""

import random
from concurrent.futures import CancelledError

import numpy as np
import pytest

import depengine as de
from depengine.engine.compiled import overlaps
from tests.engine.compiled import kernels
from tests.support import TIMEOUT, held

SIDE = 6
SALT, FAULT = de.param("salt", 5), de.param("fault", 0)


@de.task
def total_of(source):
    return int(source.sum()) % 1000


@de.task
def same(target: de.InOut):
    return target


def random_view(rng):
    array, (row, column) = rng.randrange(3), (rng.randrange(SIDE), rng.randrange(SIDE))
    block = np.s_[row : row + rng.choice([1, 2]), column : column + rng.choice([1, 2, 3])]
    return array, rng.choice([block] * 4 + [row, np.s_[::-1, column], np.s_[row % 2 :: 2], ...])


def random_step(rng, salts):
    kinds = ["mix", "assign", "native mix", "native assign"] * 2 + ["by number", "by view"]
    return rng.choice(kinds), rng.choice(salts), random_view(rng), random_view(rng)


def push(step, data):
    kind, salt, *views = step
    source, target = (data[array][index] for array, index in views)
    if kind == "by number":
        kernels.mix(total_of(source), source[:0], target)
    elif kind == "by view":
        kernels.assign(salt, same(source), target)
    elif kind.startswith("native"):
        kernels.native(kind.split()[1])(salt, source, target)
    else:
        getattr(kernels, kind)(salt, source, target)


class Oracle:
    """Runs steps in order, and keeps track of which items are failed."""

    def __init__(self):
        self.data = np.arange(3 * SIDE**2, dtype=np.uint64).reshape(3, SIDE, SIDE)
        self.failed = np.zeros(self.data.shape, bool)

    def launch(self, steps, times, values, is_cancelled=False):
        """Return the state in which a compiled launch ends."""
        written, needed = np.zeros((2, *self.data.shape), bool)
        for kind, _, (a, source), (b, target) in steps:
            needed[a][source] |= ~written[a][source]
            if kind in ("mix", "native mix", "by number"):
                needed[b][target] |= ~written[b][target]
            written[a][source] |= kind == "by view"
            written[b][target] = True
        state = "done"
        if is_cancelled:
            state = "cancelled"
        elif (needed & self.failed).any():
            state = "skipped"
        elif values.get("fault", 0) < 0:
            state = "failed"
        for step in steps * times if state == "done" else ():
            self.run(step, values)
        self.failed[written] = state != "done"
        return state

    def run(self, step, values):
        kind, salt, *views = step
        source, target = (self.data[array][index] for array, index in views)
        salt = salt if isinstance(salt, int) else values.get(salt.name, salt.default)
        if kind == "by number":
            salt, source = total_of.__wrapped__(source), source[:0]
        kernels.combine(salt, source, target, 0 if "assign" in kind or kind == "by view" else 3)


def capture(engine, rng, data):
    steps = [random_step(rng, [1, 2, SALT]) for _ in range(rng.choice([1, 3, 8, 30]))]
    for param in (SALT, FAULT):
        step = rng.choice(["mix", "native mix"]), param, random_view(rng), random_view(rng)
        steps.insert(rng.randrange(len(steps)), step)
    with engine.activate(), engine.capture() as graph:
        for step in steps:
            push(step, data)
    return steps, graph, graph.compile()


def run_program(engine, rng):
    oracle = Oracle()
    data = [array.copy() for array in oracle.data]
    graphs = [capture(engine, rng, data) for _ in range(2)]
    expected = []
    for _ in range(14):
        steps, graph, compiled = rng.choice(graphs)
        times, values = rng.choice([1, 1, 2, 7]), rng.choice([{}, {"salt": rng.randrange(99)}])
        action = rng.choice(["launch"] * 6 + ["push", "push", "replay", "fail", "cancel", "reset"])
        if action == "push":
            step = rng.choice(["mix", "native assign"]), 3, random_view(rng), random_view(rng)
            push(step, data)
            oracle.launch([step], 1, {})
        elif action == "replay" and not oracle.failed.any():
            expected.append((graph.launch(times=times, **values), "done"))
            oracle.launch(steps, times, values)
        elif action == "cancel":
            with held(engine, writes=data, no_skip=True):
                op = compiled.launch(times=times)
                assert op.cancel()
            expected.append((op, oracle.launch(steps, times, {}, is_cancelled=True)))
        elif action == "reset":
            for array in rng.sample(range(3), rng.choice([2, 3])):
                kernels.assign(7, data[array][:0], data[array])
                oracle.data[array], oracle.failed[array] = 7, False
        else:
            values = {**values, "fault": -4} if action == "fail" else values
            op = compiled.launch(times=times, **values)
            expected.append((op, oracle.launch(steps, times, values)))
    return oracle, data, expected


def check_program(engine, seed):
    with engine.activate():
        oracle, data, expected = run_program(engine, random.Random(seed))
    for op, state in expected:
        try:
            error = op.exception(TIMEOUT)
        except CancelledError:
            error = None
        assert op.state == state, error
        assert state != "failed" or "the result 4" in str(error)
    engine.fence().exception(TIMEOUT)
    for array, row, column in np.ndindex(oracle.data.shape):
        item = data[array][row, column : column + 1]
        is_failed = engine.fence(item).exception(TIMEOUT) is not None
        assert is_failed == oracle.failed[array, row, column]
        assert is_failed or item[0] == oracle.data[array, row, column]


@pytest.mark.parametrize("workers", [1, 2, 3, 8])
def test_threaded(make_engine, eager_switching, workers):
    for seed in range(25):
        check_program(make_engine(workers), 100 * workers + seed)


@pytest.mark.parametrize("mode", ["serial", "shuffle"])
def test_debugging_modes(make_engine, mode):
    for seed in range(25):
        check_program(make_engine(mode=mode, seed=seed), seed)


def test_check_mode(make_engine):
    for seed in range(15):
        check_program(make_engine(3, check=True), seed)


@pytest.mark.parametrize("mode", ["threaded", "shuffle"])
def test_in_stages(make_engine, monkeypatch, mode):
    monkeypatch.setattr(overlaps, "_SPARE_OVERLAPS", 0)
    monkeypatch.setattr(overlaps, "_OVERLAPS_PER_LOCATION", 0)
    for seed in range(40):
        rng, oracle = random.Random(seed), Oracle()
        data = [array.copy() for array in oracle.data]
        steps, _, compiled = capture(make_engine(3, mode=mode, seed=seed), rng, data)
        compiled.launch(times=3).result(TIMEOUT)
        oracle.launch(steps, 3, {})
        assert np.array_equal(data, oracle.data)
