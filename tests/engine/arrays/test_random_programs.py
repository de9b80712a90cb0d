"""Random tasks on random views, against calling the same functions one by one."""

import random
from contextlib import suppress

import numpy as np
import pytest

import depengine as de
from tests.engine.arrays.views import SIZE, random_view
from tests.support import TIMEOUT, Boom, held


def digest(sources, total):
    for source in sources:
        total = (total * 3 + source.sum()) % 1009
    return total


def update(sources, target, salt):
    target[...] = (target * 7 + digest(sources, salt)) % 1009


def overwrite(sources, target, salt):
    target[...] = digest(sources, salt)


def fail(sources, target, salt):
    raise Boom


TASKS = {
    update: de.task(update, writes="target"),
    overwrite: de.task(overwrite, overwrites="target"),
    fail: de.task(fail, writes="target"),
}


def check_random_program(engine, seed, base, fetch=np.asarray):
    """`spoiled` marks the elements that a failure has left behind."""
    rng = random.Random(seed)
    expected, spoiled = np.arange(SIZE), np.zeros(SIZE, np.int64)
    pool = [random_view(rng, other_dtypes=False) for _ in range(25)]
    pool += [lambda a, i=i: a[i : i + 60] for i in range(0, SIZE, 60)] + [lambda a: a]
    ops, states = [], []
    with engine.activate(), held(engine, writes=[base] * (seed % 2), ctx="cpu"):
        for salt in range(120):
            *sources, target = rng.choices(pool, k=rng.randint(1, 3))
            fn = rng.choices([update, overwrite, fail, None], [20, 12, 1, 2])[0]
            if fn is None:
                de.clear_failure(target(base))
                target(spoiled)[...] = 0
                continue
            ops.append(TASKS[fn]([view(base) for view in sources], target(base), salt))
            if any(view(spoiled).any() for view in sources + [target] * (fn is not overwrite)):
                states.append("skipped")
            elif fn is fail:
                states.append("failed")
            else:
                states.append("done")
                fn([view(expected) for view in sources], target(expected), salt)
            target(spoiled)[...] = states[-1] != "done"
            if not (view := rng.choice(pool))(spoiled).any():
                ops.append(engine.fence(view(base)))
                states.append("done")
    with suppress(Boom):
        engine.wait_for_all(TIMEOUT)
    assert [op.state for op in ops] == states
    assert np.array_equal(fetch(base), expected)
    for view in pool:
        assert (engine.fence(view(base)).state == "failed") == view(spoiled).any()


@pytest.mark.parametrize("seed", range(25))
def test_results_and_failures_equal_the_sequential_run(engine, seed, eager_switching):
    check_random_program(engine, seed, np.arange(SIZE))
