"""Parameters and repeats, on plain and compiled graphs alike."""

import numpy as np
import pytest

import depengine as de
from tests.engine.compiled.kernels import compiled, native
from tests.support import TIMEOUT, Boom, held, nothing


@pytest.fixture(params=["plain", "compiled"])
def capture(request, engine):
    def capture(pushes):
        with engine.activate(), engine.capture() as graph:
            pushes()
        return graph if request.param == "plain" else graph.compile()

    return capture


@de.task
def note(log: de.InOut, value=None):
    log.append(value)


def test_queued_launches_keep_their_own_values(engine, capture):
    seen, var, x = [], engine.new_var(), de.param("x", 1.5)
    graph = capture(lambda: engine.push(lambda _, value: seen.append(value), x, writes=var))
    with held(engine, writes=var):
        graph.launch(x=2)
        graph.launch()
        last = graph.launch(x=np.float32(0.25), times=2)
    last.result(TIMEOUT)
    assert seen == [2.0, 1.5, 0.25, 0.25]
    assert {type(value) for value in seen} == {float}


def test_a_parameter_may_be_passed_by_keyword_and_be_called_self(capture):
    log = []
    graph = capture(lambda: note(log, value=de.param("self", 1j)))
    graph.launch(self=2).result(TIMEOUT)
    assert log == [2 + 0j]


@pytest.mark.parametrize(
    ("default", "value"), [(1, 1.5), (True, 2), (1.0, 1j), (1.0, 2**53 + 1), (1, float("nan"))]
)
def test_a_value_that_would_lose_something_is_refused(capture, default, value):
    log = []
    graph = capture(lambda: note(log, de.param("x", default)))
    with pytest.raises(ValueError, match=r"x: .* without loss"):
        graph.launch(x=value)
    graph.launch().result(TIMEOUT)
    assert log == [default]


def test_bad_arguments_of_a_launch(capture):
    graph = capture(lambda: [note([], de.param(name, 0)) for name in ("a", "b")])
    with pytest.raises(TypeError, match="no parameter named 'c'; its parameters are a, b"):
        graph.launch(c=1)
    with pytest.raises(TypeError, match="a must be a bool, int, float or complex number"):
        graph.launch(a="1")
    with pytest.raises(TypeError, match="times must be an integer"):
        graph.launch(times=2.0)
    with pytest.raises(ValueError, match="times must be at least 0"):
        graph.launch(times=-1)
    with pytest.raises(ValueError, match="times must be at most"):
        graph.launch(times=2**64)


def test_bad_parameters():
    with pytest.raises(ValueError, match="cannot be 'times'"):
        de.param("times", 1)
    with pytest.raises(TypeError, match="default must be"):
        de.param("x", None)
    with pytest.raises(de.EngineError, match="'x' has a value only in a launch"):
        2 * de.param("x", 1)


def test_a_parameter_must_be_a_direct_argument_of_a_captured_op(engine, capture):
    x = de.param("x", 1)
    with engine.activate():
        for misuse in [
            lambda: note([], x),
            lambda: engine.push(nothing, x),
            lambda: capture(lambda: note([], [x])),
            lambda: capture(lambda: engine.push(nothing, {"key": (x,)})),
            lambda: capture(de.task(lambda value=x: None)),
            lambda: x == 1,
            lambda: x != 1.0,
            lambda: range(x),
            lambda: [0, 1][:x],
        ]:
            with pytest.raises(de.EngineError, match="direct argument"):
                misuse()
    with pytest.raises(ValueError, match="cannot have both"):
        capture(lambda: (note([], x), note([], de.param("x", 2))))
    assert engine.stats()["pushed"] == 0


@pytest.mark.parametrize("times", [0, 1, np.int64(5)])
def test_times(capture, times):
    log = []
    capture(lambda: (note(log, "a"), note(log, "b"))).launch(times=times).result(TIMEOUT)
    assert log == ["a", "b"] * int(times)
    assert capture(lambda: None).launch(times=times).result(TIMEOUT) is None


def test_a_failure_in_an_early_repeat_is_raised(engine, capture):
    calls = []

    def fail_once(op_ctx):
        calls.append(None)
        if len(calls) == 2:
            raise Boom

    with pytest.raises(Boom):
        capture(lambda: engine.push(fail_once, writes=engine.new_var())).launch(times=4).result(
            TIMEOUT
        )
    assert len(calls) == 2


@pytest.mark.parametrize("max_pending", [100, None])
def test_pending_ops_do_not_grow_with_times(make_engine, max_pending):
    engine, pending = make_engine(mode="shuffle", max_pending=max_pending), []
    with engine.capture() as graph:
        engine.push(lambda _: pending.append(engine.stats()["pending"]))
        for _ in range(49):
            engine.push(nothing)
    graph.launch(times=700).result(TIMEOUT)
    assert len(pending) == 700
    assert max(pending) < 20_000


def test_an_int_that_a_native_step_cannot_hold_fails_cleanly(threaded):
    data = np.zeros(1, np.uint64)
    graph = compiled(threaded, lambda: native("mix")(de.param("n", 0), data[:0], data))
    with pytest.raises(OverflowError):
        graph.launch(n=2**70).result(TIMEOUT)


def test_random_draws_are_those_of_separate_pushes(make_engine, mode):
    def draws(launch):
        engine, out = make_engine(2, mode=mode, seed=3), [[], [], []]

        def draw(op_ctx, into):
            into += [resource.get_random().random() for resource in op_ctx.requested]

        def push(into, count):
            requests = [de.ResourceRequest.RANDOM] * count
            engine.push(draw, into, requests=requests, writes=engine.new_var())

        launch(engine, lambda: (push(out[0], 1), push(out[1], 2)))
        push(out[2], 1)
        engine.wait_for_all(TIMEOUT)
        return [sorted(values) for values in out]

    in_loop = draws(lambda engine, pushes: [pushes() for _ in range(3)])
    assert draws(lambda engine, pushes: compiled(engine, pushes).launch(times=3)) == in_loop
