"""One thread's random program. It has its data to itself, but shares the engine and a counter."""

import random
import threading

import numpy as np
import trio

import depengine as de
from tests.soak.oracle import WIDTH, Change, Oracle
from tests.support import Boom, nothing

# Cells 0 to 15 are one array, whose views overlap. The rest are behind variables, or on a GPU.
HOST_CELLS = 16
VIEWS = [
    tuple(range(start, start + step * WIDTH, step))
    for step in (1, 2, 4, -1, -3)
    for start in range(HOST_CELLS)
    if 0 <= start + step * (WIDTH - 1) < HOST_CELLS
]
ROWS = [tuple(range(start, start + WIDTH)) for start in range(HOST_CELLS, 40, WIDTH)]
GUARDED, ON_GPU = ROWS[:3], ROWS[3:]
HOST_KINDS = ["plain", "plain", "task", "coroutine", "callback", "nested"]


def perform(op_ctx, change, target, source):
    if change.failure is not None:
        raise Boom(change.failure)
    target[...] = change.compute(target, source)


async def perform_later(op_ctx, *args):
    await trio.lowlevel.checkpoint()
    perform(op_ctx, *args)


def perform_in_child(op_ctx, *args):
    de.current_engine().push(nothing, no_skip=True).result()
    perform(op_ctx, *args)


def perform_elsewhere(op_ctx, pool, *args):
    future = pool.submit(perform, None, *args)
    future.add_done_callback(lambda future: op_ctx.async_on_complete(future.exception()))


FUNCTIONS = {"coroutine": perform_later, "nested": perform_in_child}
TASKS = {False: de.task(perform, writes="target"), True: de.task(perform, overwrites="target")}


class Counter:
    """Its ops lose counts if they overlap."""

    def __init__(self, engine):
        self._engine = engine
        self.variables = [engine.new_var(carries_failure=False) for _ in range(2)]
        self.counts = [0, 0]
        self.increments = []

    def push(self, which):
        variables = [self.variables[index] for index in which]
        return self._engine.push(self._increment, which, writes=variables)

    def _increment(self, op_ctx, which):
        for index in which:
            count = self.counts[index]
            threading.Event().wait(0)  # a chance to switch threads
            self.counts[index] = count + 1
            self.increments.append(index)

    def check(self):
        assert self.counts == [self.increments.count(index) for index in range(2)]


class Pusher:
    def __init__(self, seed, engine, counter, pool, cupy, ledger):
        self._seed, self._rng = seed, random.Random(seed)
        self._engine, self._counter, self._pool, self._ledger = engine, counter, pool, ledger
        self._has_gpu = cupy is not None
        host = np.arange(float(HOST_CELLS))
        self._arrays = {view: host[view[0] :: view[1] - view[0]][:WIDTH] for view in VIEWS}
        self._arrays |= {row: np.array(row, float) for row in GUARDED}
        self._arrays |= {row: cupy.asarray(np.array(row, float)) for row in ON_GPU if cupy}
        self._targets = self._arrays | {row: engine.new_var() for row in GUARDED}
        self._history = []  # for the oracle, which is told what was cancelled in time
        self._ops = []
        self._changes = 0

    async def run(self, steps):
        rng = self._rng
        with self._engine.activate():
            self._captured = [self._invent() for _ in range(rng.randrange(1, 16))]
            with self._engine.capture() as self._graph:
                for change in self._captured:
                    self._push(change)
            for _ in range(steps):
                await rng.choice([self._step] * 18 + [self._group, self._async_group])()
            for target in self._targets:
                await self._look(target, rng.random() < 0.5)

    def check(self):
        """Returns the failures that the program must have been told of."""
        oracle = Oracle(ROWS[-1][-1] + 1)
        for place, (what, subject, seen) in enumerate(self._history):
            if what == "clear":
                oracle.clear(subject)
            elif what == "look":
                assert seen == oracle.look(subject), (self._seed, place, subject, seen)
            else:
                state = oracle.apply(subject, seen is not None and seen.state == "cancelled")
                assert seen is None or seen.state == state, (self._seed, place, subject, seen)
        return oracle.failures

    async def _step(self, awaits=False, may_launch=True):
        rng = self._rng
        action = rng.choices(
            ["push", "count", "clear", "cancel", "look", "launch"], [20, 4, 6, 1, 2, may_launch]
        )[0]
        target = rng.choice(list(self._targets))
        if action == "push":
            change = self._invent()
            self._ops.append(self._push(change))
            self._history.append(("change", change, self._ops[-1]))
        elif action == "count":
            self._counter.push(rng.choice([[0], [1], [0, 1], [1, 0]]))
        elif action == "clear":
            for cleared in [target, *rng.sample(ROWS if self._has_gpu else GUARDED, 2)]:
                self._engine.clear_failure(self._targets[cleared])
                self._history.append(("clear", cleared, None))
        elif action == "cancel" and self._ops:
            rng.choice(self._ops[-4:]).cancel()
        elif action == "look":
            await self._look(target, awaits)
        elif action == "launch":
            self._graph.launch()
            self._history += [("change", change, None) for change in self._captured]

    async def _group(self):
        with self._ledger.reporting(), self._engine.group() as group:
            await self._fill(group, awaits=False)

    async def _async_group(self):
        with self._ledger.reporting():
            async with self._engine.group() as group:
                await self._fill(group, awaits=True)

    async def _fill(self, group, awaits):
        cancels = self._rng.random() < 0.2
        for _ in range(self._rng.randrange(8)):
            await self._step(awaits, may_launch=not cancels)  # which gives no Op to ask later
        if cancels:
            group.cancel()

    async def _look(self, target, awaits):
        has_raised = True
        with self._ledger.reporting():
            if awaits:
                await self._engine.fence(self._targets[target], write=True)
            else:
                self._engine.wait_to_write(self._targets[target])
            has_raised = False
        array = self._arrays[target]
        values = (array.get() if target in ON_GPU else array).tolist()
        self._history.append(("look", target, (has_raised, values)))

    def _invent(self):
        rng = self._rng
        kind = rng.choice(HOST_KINDS + ["gpu", "gpu", "copy"] * self._has_gpu)
        if kind == "copy":
            target, source = rng.sample([rng.choice(VIEWS), rng.choice(ON_GPU)], 2)
            return Change(kind, target, source, 0, True, None)
        places = ON_GPU if kind == "gpu" else VIEWS if kind == "task" else VIEWS + GUARDED * 6
        self._changes += 1
        failure = f"{self._seed}/{self._changes}" if rng.random() < 0.03 else None
        target, source = rng.choices(places, k=2)
        return Change(kind, target, source, rng.randrange(100), rng.random() < 0.3, failure)

    def _push(self, change):
        arrays = self._arrays[change.target], self._arrays[change.source]
        if change.kind == "copy":
            return de.copy(*arrays)
        if change.kind == "task":
            return TASKS[change.overwrites](None, change, *arrays)
        options = {
            "reads": self._targets[change.source],
            "overwrites" if change.overwrites else "writes": self._targets[change.target],
            "priority": change.salt % 3,
        }
        if change.kind == "callback":
            function = perform_elsewhere
            return self._engine.push_async(function, self._pool, change, *arrays, **options)
        return self._engine.push(FUNCTIONS.get(change.kind, perform), change, *arrays, **options)
