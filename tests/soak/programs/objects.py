"""Objects as arguments, field marks and methods. The oracle calls the same functions directly."""

import random

import numpy as np

import depengine as de
from tests.engine.objects import test_random_programs as nests
from tests.support import TIMEOUT


def objects(engine, rng, ledger):
    seed, has_marks = rng.random(), rng.random() < 0.5

    def as_task(fn, marks):
        ledger.count("calls with field marks" if marks else "calls with objects")
        return de.task(fn, **marks)

    expected_bases, expected_nodes, expected = nests.run(seed, has_marks, lambda fn, marks: fn)
    bases, nodes, ops = nests.run(seed, has_marks, as_task)
    for place in rng.sample(range(len(nodes)), 8):
        de.wait(nodes[place], timeout=TIMEOUT)
        assert nests.digest([nodes[place]]) == nests.digest([expected_nodes[place]])
    assert [op.result(TIMEOUT) for op in ops] == expected
    assert np.array_equal(bases, expected_bases)


class Model:
    def __init__(self, a, b, c):
        self.a, self.b, self.c, self.count = a, b, c, 0

    @de.task
    def absorb(self, other, salt):
        nests.change([self], nests.digest([other]) + salt)

    @de.task
    def compare(self: de.In, other, salt):
        return nests.digest([self, other])

    @de.task(reads=["self.a"], writes=["self.b"])
    def step_b(self, other, salt):
        nests.change([self.b], nests.digest([self.a, other]) + salt)

    @de.task(reads=["self.a", "self.count"], writes=["self.c"])
    def step_c(self, other, salt):
        nests.change([self.c], nests.digest([self.a]) + self.count + salt)


def make_models(seed):
    rng = random.Random(seed)
    bases, nodes = nests.build(rng)
    return bases, [Model(*rng.choices(nodes, k=3)) for _ in range(6)]


def methods(engine, rng, ledger):
    seed, ops, expected = rng.random(), [], []
    (bases, models), (expected_bases, twins) = make_models(seed), make_models(seed)
    for salt in range(30):
        name = rng.choice(["absorb", "compare", "step_b", "step_c"])
        one, other = rng.choices(range(len(models)), k=2)
        ops.append(getattr(models[one], name)(models[other].a, salt))
        expected.append(vars(Model)[name].__wrapped__(twins[one], twins[other].a, salt))
    de.wait(*models, timeout=TIMEOUT)
    assert nests.digest(models) == nests.digest(twins)
    assert np.array_equal(bases, expected_bases)
    assert [op.result(TIMEOUT) for op in ops] == expected
    ledger.count("calls of methods", len(ops))
