"""Whole programs give the results that they give in one process."""

import logging
import random
import runpy
from pathlib import Path

import numpy as np
import pytest

import depengine as de
from tests.engine.arrays.views import SIZE, random_view
from tests.support import TIMEOUT, Boom

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_cholesky(engine, traffic):
    example = runpy.run_path(EXAMPLES / "kernel_ridge.py")
    x, targets, _, _ = example["load"](1)
    with de.Engine(mode="serial"):
        expected = example["fit"](x, targets)
    np.testing.assert_allclose(example["fit"](x, targets), expected, rtol=1e-6, atol=1e-9)
    assert traffic[1]


def test_heat(engine, traffic):
    example = runpy.run_path(EXAMPLES / "heat.py")
    expected, _ = example["solve"](16, example["relax"], lambda changes: True)
    plate, _ = example["solve"](16, de.task(example["relax"]), lambda ops: True)
    de.wait(plate)
    assert np.array_equal(plate, expected) and traffic[1]


def update(target, source, extra, fails):
    value = int(source.sum() + sum(extra)) % 1009
    target[...] = (target * 3 + value + np.arange(target.size).reshape(target.shape)) % 65521
    if fails:
        raise Boom
    return value


def run_program(engine, seed):
    rng, array, results, seen = random.Random(seed), np.arange(SIZE), [], []
    views = [random_view(rng, False)(array) for _ in range(3)] + list(array.reshape(4, 12, 10))
    views += [views[-1].T, views[-2].T]
    remote = de.task(update, writes="target")
    local = remote.options(local=True)
    for _ in range(50):
        target, source, choice = rng.choice(views), rng.choice(views), rng.random()
        extra = rng.sample(results, min(len(results), rng.random() < 0.3))
        if choice < 0.8:
            op = (remote if choice < 0.7 else local)(target, source, extra, rng.random() < 0.03)
            results += [op][: rng.randrange(2)]
        elif choice < 0.85:
            engine.push(lambda op_ctx, view: np.add(view, 1, out=view), target, writes=[target])
        elif choice < 0.95:
            engine.clear_failure(*[target][: rng.randrange(2)])
        else:
            seen.append(engine.fence(target, write=True).exception(TIMEOUT) is None)
            seen.append(target.tolist())
            target += 1
    engine.fence().exception(TIMEOUT)
    outcomes = [op.result() if op.state == "done" else op.state for op in results]
    return array.tolist(), outcomes, seen, engine.stats()["skipped"]


@pytest.mark.parametrize("seed", range(30))
def test_random_programs_equal_the_sequential_run(client, seed, caplog, monkeypatch):
    monkeypatch.setattr("depengine.engine.cluster.builder.MOST_DEPTH", 4 + seed)
    monkeypatch.setattr("depengine.engine.cluster.builder._SHARED_BYTES", seed * 50)
    caplog.set_level(logging.CRITICAL)
    with de.Engine(mode="serial") as engine:
        expected = run_program(engine, seed)
    with de.Engine(2, cluster=client) as engine:
        assert run_program(engine, seed) == expected
