import random

import numpy as np
import pytest

import depengine as de
from tests.engine.arrays.views import SIZE, random_view
from tests.support import TIMEOUT, nothing
from tests.traces import edges, events, ops


@pytest.mark.parametrize("one_by_one", [False, True])
def test_each_hazard_whether_or_not_the_predecessor_had_finished(engine, file, one_by_one):
    x = engine.new_var(name="x")
    with engine.trace(file):
        for name in ("w1", "r1", "r2", "w2", "w3"):
            op = engine.push(nothing, name=name, **{"reads" if "r" in name else "writes": [x]})
            if one_by_one:
                op.result(TIMEOUT)
    assert edges(file) == {
        ("w1", "r1", "RAW", "x"),
        ("w1", "r2", "RAW", "x"),
        ("r1", "w2", "WAR", "x"),
        ("r2", "w2", "WAR", "x"),
        ("w2", "w3", "WAW", "x"),
    }


def test_a_result(engine, file):
    with engine.trace(file):
        engine.push(nothing, name="use", reads=[engine.push(nothing, name="make")])
    assert edges(file) == {("make", "use", "RAW", "the result of make")}


def test_a_view_is_named_after_the_argument_that_wrote_it(engine, file):
    @de.task
    def fill(tile: de.Out):
        tile[:] = 1

    @de.task
    def total(x):
        return x.sum()

    array = np.zeros(8)
    with engine.trace(file), engine.activate():
        fill(array[:4])
        total(array[2:])
        total.options(name="apart")(array[4:])
    assert edges(file) == {("fill", "total", "RAW", "fill(tile)[0:4]")}


def test_new_memory_at_an_old_address_is_unrelated(engine, file):
    addresses = set()
    with engine.trace(file):
        for _ in range(20):
            array = np.zeros(8)
            addresses.add(array.ctypes.data)
            engine.push(nothing, writes=[array])
            engine.wait_for_all(TIMEOUT)
            del array
    assert len(addresses) < 20 and not edges(file)


@pytest.mark.parametrize("seed", range(20))
def test_the_edges_between_views_order_exactly_those_that_conflict(engine, file, seed):
    rng, array = random.Random(seed), np.zeros(SIZE)
    views = [random_view(rng)(array) for _ in range(8)]
    uses = [(rng.choice(views), rng.random() < 0.5) for _ in range(40)]
    with engine.trace(file):
        for view, writes in uses:
            engine.push(nothing, **{"writes" if writes else "reads": [view]})

    recorded, expected = [], []
    for op, (view, writes) in zip(events(file, cat="op"), uses, strict=True):
        direct = [edge[0] for edge in op["args"]["after"]]
        conflicts = [
            index
            for index, (other, wrote) in enumerate(uses[: len(recorded)])
            if (writes or wrote) and np.shares_memory(view, other)
        ]
        recorded.append(set(direct).union(*[recorded[index] for index in direct]))
        expected.append(set(conflicts).union(*[expected[index] for index in conflicts]))
    assert recorded == expected


def test_a_wait_says_what_it_waited_for(make_engine, file):
    engine = make_engine(mode="shuffle", seed=0)  # where nothing runs before a wait
    x = engine.new_var()
    with engine.trace(file):
        engine.push(nothing, name="unrelated")
        engine.push(nothing, name="writer", writes=[x])
        engine.wait_for_var(x)
        engine.push(nothing)
        engine.wait_for_all()
    awaited = [wait["args"]["for"] for wait in events(file, cat="wait")]
    assert awaited == [[ops(file)["writer"]["args"]["id"]], "all"]
