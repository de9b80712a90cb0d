"""Random programs with launches, whose oracle is the same pushes made by hand in serial mode."""

import contextlib
import logging
import random

import numpy as np

import depengine as de
from tests.support import TIMEOUT, Boom, held

CELLS = 4
VIEWS = [slice(0, 8), slice(0, 4), slice(4, 8), slice(2, 6), slice(0, 8, 2)]


def mix(op_ctx, cells, reads, writes, overwrites, salt, fails):
    if fails:
        raise Boom
    total = salt
    for index in (*reads, *writes):
        total = (total * 31 + cells[index]) % 65521
    if op_ctx.requested and op_ctx.get_stream() is None:
        total = total + int(op_ctx.requested[0].get_random().integers(1000))
    for index in (*writes, *overwrites):
        cells[index][...] = total + index


@de.task(writes="target")
def blend(target, source, extra, fails, gate):
    if fails:
        raise Boom
    value = source.sum() + sum(extra)
    target[...] = (target * 3 + value) % 65521
    return value % 7


class Program:
    def __init__(self, engine, xp, ctx):
        self.engine, self.ctx = engine, ctx
        self.cells = [xp.zeros(1) + index for index in range(CELLS)]
        self.array = xp.zeros(8) + 1
        self.variables = [engine.new_var(carries_failure=index > 0) for index in range(CELLS)]
        self.gate = engine.new_var()
        self.spared = set()  # by the cancelling of a launch

    def push(self, seed, count):
        rng, ops, results = random.Random(seed), [], []
        for _ in range(count):
            fails = rng.random() < 0.04
            if rng.random() < 0.3:
                target, source = (self.array[rng.choice(VIEWS)] for _ in range(2))
                extra = rng.sample(results, min(len(results), rng.randrange(3)))
                results.append(blend(target, source, extra, fails, self.gate))
                ops.append(results[-1])
                continue
            roles = [rng.sample(range(CELLS), rng.randrange(most)) for most in (3, 3, 2)]
            reads, writes, overwrites = ([self.variables[i] for i in role] for role in roles)
            op = self.engine.push(
                *(mix, self.cells, *roles, rng.randrange(100), fails),
                reads=[*reads, self.gate, *rng.sample(ops, min(len(ops), rng.randrange(2)))],
                writes=writes,
                overwrites=overwrites,
                requests=[de.ResourceRequest.RANDOM][: rng.randrange(2)],
                no_skip=(no_skip := rng.random() < 0.1),
                ctx=self.ctx,
            )
            ops.append(op)
            if no_skip:
                self.spared.add(op)
        return ops

    def run(self, seed, replays):
        rng, engine = random.Random(seed), self.engine
        body, cancels = (rng.random(), rng.randrange(1, 12)), rng.random() < 0.5
        if replays:
            with engine.capture() as graph:
                self.push(*body)
        with held(engine, writes=self.gate) if cancels else contextlib.nullcontext():
            for _ in range(8):
                if rng.random() < 0.4:
                    ops = self.push(rng.random(), 2)
                else:
                    ops = [graph.launch()] if replays else self.push(*body)
                    if cancels and rng.random() < 0.2:
                        for op in set(ops) - self.spared:
                            op.cancel()
                if rng.random() < 0.3:
                    engine.clear_failure(rng.choice([*self.variables, self.array]))
        engine.fence().exception(TIMEOUT)
        targets = [*self.variables, self.array[:4], self.array[4:]]
        return (
            [
                np.array(x.get() if hasattr(x, "get") else x).tolist()
                for x in (*self.cells, self.array)
            ],
            [variable.version for variable in self.variables],
            [engine.fence(target).exception(TIMEOUT) is None for target in targets],
        )


def check_launches(seed, mode, xp=np, ctx=None):
    outcomes = []
    logging.disable()  # of the failures that a wait does not raise
    try:
        for replays in (False, True):
            with de.Engine(3, mode=mode if replays else "serial", seed=seed) as engine:
                outcomes.append(Program(engine, xp, ctx).run(seed, replays))
    finally:
        logging.disable(logging.NOTSET)
    assert outcomes[1] == outcomes[0]
