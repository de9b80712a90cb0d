import threading

import numpy as np
import pytest

import depengine as de
from tests.support import TIMEOUT, Boom, boom, nothing, started

RANDOM, TEMP_SPACE = de.ResourceRequest.RANDOM, de.ResourceRequest.TEMP_SPACE


def draw(op_ctx):
    return op_ctx.requested[-1].get_random().random()


def test_scratch_has_the_shape_asked_for_and_never_overlaps(engine):
    _, first = started(engine, requests=TEMP_SPACE)
    _, second = started(engine, requests=[TEMP_SPACE])
    a, b, c = (op_ctx.requested[0].get_space((3, 5), "f4") for op_ctx in (first, first, second))
    assert (a.shape, a.dtype) == ((3, 5), np.float32)
    assert not any(np.shares_memory(*pair) for pair in [(a, b), (a, c), (b, c)])
    assert first.requested[0].get_space(0, int).shape == (0,)
    assert first.requested[0].get_space((), int).shape == ()
    first.async_on_complete()
    second.async_on_complete()


def test_scratch_is_reused_once_its_op_has_finished(make_engine):
    engine = make_engine(mode="serial")

    def borrow(op_ctx):
        return op_ctx.requested[0], op_ctx.requested[0].get_space(1000, float)

    (resource, a), (_, b) = (engine.push(borrow, requests=TEMP_SPACE).result(0) for _ in range(2))
    assert np.shares_memory(a, b)
    with pytest.raises(de.EngineError, match="after its op finished"):
        resource.get_space(1, float)


def test_resources_add_no_dependency_and_carry_no_failure(threaded):
    both, requests = threading.Barrier(2), [TEMP_SPACE, RANDOM]
    assert isinstance(threaded.push(boom, requests=requests).exception(TIMEOUT), Boom)
    ops = [threaded.push(lambda _: both.wait(TIMEOUT), requests=requests) for _ in range(2)]
    assert sorted(op.result(TIMEOUT) for op in ops) == [0, 1]


def test_the_wrong_kind_of_resource_says_what_to_request(engine):
    with pytest.raises(de.EngineError, match=r"needs ResourceRequest\.RANDOM"):
        engine.push(draw, requests=TEMP_SPACE).result(TIMEOUT)


def draws(workers, mode, seed):
    with de.Engine(workers, mode=mode, seed=seed) as engine:

        def parent(op_ctx):
            return [engine.push(draw, requests=RANDOM) for _ in range(3)]

        direct = [engine.push(draw, requests=[TEMP_SPACE, RANDOM]) for _ in range(10)]
        parents = [engine.push(parent) for _ in range(10)]
    return [op.result() for op in direct + [op for p in parents for op in p.result()]]


def test_draws_depend_on_the_seed_alone(mode):
    expected = draws(1, "serial", 7)
    assert draws(4, mode, 7) == expected != draws(4, mode, 8)
    assert len(set(expected)) == 40


def test_seed_restarts_the_sequence_for_later_pushes(engine):
    before = engine.push(draw, requests=RANDOM)
    engine.seed(0)
    engine.push(nothing)
    after, then = (engine.push(draw, requests=RANDOM) for _ in range(2))
    assert before.result(TIMEOUT) == after.result(TIMEOUT) != then.result(TIMEOUT)
