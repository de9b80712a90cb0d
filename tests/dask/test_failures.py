"""Errors, cancellation, Ctrl-C and bad input."""

import threading
import weakref
from concurrent.futures import CancelledError
from contextlib import suppress

import pytest
from dask.task_spec import Task, TaskRef

import depengine as de
from tests.dask.support import Chunk, assert_idle, chain, fail, inc
from tests.support import (
    TIMEOUT,
    Boom,
    boom,
    eventually,
    needs_compiled,
    no_collection,
    nothing,
    occupied,
    run_script,
)


@pytest.mark.parametrize("error", [Boom(), StopIteration(), SystemExit(), KeyboardInterrupt()])
def test_an_error_is_raised_as_itself_and_the_engine_goes_on(engine, error, caplog):
    def throw():
        raise error

    with pytest.raises(type(error)) as caught:
        de.dask_get(chain(50) | {("x", 0): (throw,)}, ("x", 49))
    assert caught.value is error and not hasattr(error, "__notes__") and not caplog.records
    assert caught.traceback[-1].name == "throw"
    assert engine.stats()["done"] == 1
    assert_idle(engine)
    assert de.dask_get(chain(3), ("x", 2)) == 2


def test_an_error_cancels_unrelated_tasks(make_engine, mode):
    ran = []
    graph = {f"t{n}": (lambda: ran.append(None) or fail(),) for n in range(20)}
    with make_engine(1, mode=mode).activate(), pytest.raises(ValueError, match="the first"):
        de.dask_get(graph, list(graph))
    assert len(ran) == 1


def test_an_error_or_a_cancelled_group_ends_a_computation_with_num_workers(threaded):
    with pytest.raises(ValueError, match="the first"):
        de.dask_get(chain(20) | {("x", 0): (fail,)}, ("x", 19), num_workers=2)
    with threaded.group() as group, pytest.raises(CancelledError):
        de.dask_get(
            chain(20) | {("x", 0): (lambda: group.cancel() or 0,)}, ("x", 19), num_workers=2
        )
    assert threaded.stats()["done"] == 2
    assert_idle(threaded)


def test_the_first_error_is_raised_once_no_task_is_running(threaded):
    has_started, ended = threading.Event(), []

    def first():
        assert has_started.wait(TIMEOUT)
        fail()

    def second():
        op_ctx = de.current_op()
        has_started.set()
        eventually(lambda: op_ctx.cancel_requested)
        ended.append(None)
        raise Boom

    with pytest.raises(ValueError, match="the first"):
        de.dask_get({"a": (first,), "b": (second,)}, ["a", "b"])
    assert ended
    assert_idle(threaded)


def test_an_error_in_a_nested_computation(engine):
    graph = {
        f"t{n}": (lambda: de.dask_get({"a": (fail,), "b": (inc, "a")}, "b"),) for n in range(9)
    }
    with pytest.raises(ValueError, match="the first"):
        de.dask_get(graph, list(graph))
    assert_idle(engine)


def test_an_op_that_a_task_pushes_belongs_to_the_computation(threaded, caplog):
    def push_failure():
        op = threaded.push(boom)
        eventually(op.done)

    with pytest.raises(Boom):
        de.dask_get({"a": (push_failure,)}, "a")
    with pytest.raises(ValueError, match="the first"):
        de.dask_get({"a": (push_failure,), "b": (fail, "a")}, "b")
    assert [record.exc_info[0] for record in caplog.records] == [Boom]
    assert_idle(threaded)


def test_an_error_leaves_no_value_behind(single):
    live = weakref.WeakSet()

    def make():
        live.add(chunk := Chunk())
        return chunk

    graph = {"a": (make,), "b": (fail, "a"), "c": (max, "a", "b")}
    with no_collection():
        with suppress(ValueError):
            de.dask_get(graph, "c")
        eventually(lambda: single.push(nothing).result() or not live)


def test_other_ops_and_their_failures_are_left_alone(threaded):
    threaded.push(boom)
    with occupied(threaded) as other:
        assert de.dask_get(chain(3), ("x", 2)) == 2
        with pytest.raises(ValueError, match="the first"):
            de.dask_get({"a": (fail,)}, "a")
        assert other.state == "running"
    with pytest.raises(Boom):
        threaded.wait_for_all()


@pytest.mark.parametrize("max_pending", [2, None])
def test_cancelling_from_outside(make_engine, max_pending):
    engine = make_engine(1, mode="shuffle", max_pending=max_pending)
    graph = chain(20) | {("x", 0): (lambda: engine.cancel_pending() or 0,)}
    with engine.activate(), pytest.raises(CancelledError):
        de.dask_get(graph, ("x", 19))
    assert_idle(engine)


def test_a_cancelled_group_cancels_the_computation(engine):
    with engine.group() as group:
        group.cancel()
        with pytest.raises(CancelledError):
            de.dask_get(chain(5), ("x", 4))


@needs_compiled
def test_ctrl_c(mode):
    result = run_script(f"""
        import time
        signal.signal(signal.SIGINT, signal.default_int_handler)

        def interrupt():
            op_ctx = de.current_op()
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            while not op_ctx.cancel_requested:
                time.sleep(0.001)

        with de.Engine(2, mode={mode!r}) as engine:
            try:
                de.dask_get({{"a": (interrupt,), "b": (print, "a")}}, "b")
            except KeyboardInterrupt:
                print([engine.stats()[name] for name in ("pending", "running", "unreported")])
            print(de.dask_get({{"a": (abs, -1)}}, "a"))
    """)
    assert (result.stdout, result.stderr) == ("[0, 0, 0]\n1\n", "")


def test_a_capture_is_refused(engine):
    with engine.capture(), pytest.raises(de.EngineError, match="Dask computation cannot be capt"):
        de.dask_get(chain(2), ("x", 1))


@pytest.mark.parametrize(
    ("graph", "options", "error", "message"),
    [
        ([1], {}, TypeError, "dsk must be a Dask graph"),
        ({"b": 1}, {}, KeyError, "'a'"),
        ({"a": Task("a", inc, TaskRef("b"))}, {}, ValueError, "'a' needs 'b'"),
        ({"a": (inc, "b"), "b": (inc, "a")}, {}, RuntimeError, "Cycle"),
        ({"a": (int,)}, {"num_workers": -1}, ValueError, "num_workers"),
        ({"a": (int,)}, {"callbacks": [print]}, TypeError, "Callback"),
        ({"a": (int,)}, {"callbacks": [(print,)]}, TypeError, "tuple of start, start_state"),
    ],
)
def test_bad_input_pushes_nothing(threaded, graph, options, error, message):
    with pytest.raises(error, match=message):
        de.dask_get(graph, "a", **options)
    assert threaded.stats()["pushed"] == 0
