import threading

import pytest

import depengine as de
from tests.support import TIMEOUT, held, in_thread, nothing, started


def where(op_ctx):
    return threading.current_thread()


def test_serial_runs_inside_the_push(make_engine):
    engine = make_engine(mode="serial")
    for prop in de.FnProperty:
        assert engine.push(where, prop=prop).result(0) is threading.current_thread()
    assert engine.stats()["threads"] == 0


def test_serial_runs_an_op_on_the_thread_that_makes_it_ready(make_engine):
    engine = make_engine(mode="serial")
    first, op_ctx = started(engine)
    op = engine.push(where, reads=first)
    with in_thread(lambda: where(op_ctx.async_on_complete())) as completer:
        assert op.result(TIMEOUT) is completer.result(TIMEOUT)


def test_serial_runs_a_child_when_its_parent_returns(make_engine):
    engine, log = make_engine(mode="serial"), []

    def parent(op_ctx):
        engine.push(lambda _: log.append("child"))
        log.append("parent")

    engine.push(parent)
    assert log == ["parent", "child"]


def shuffled(seed):
    log = []
    with de.Engine(mode="shuffle", seed=seed) as engine:
        for index in range(20):
            engine.push(lambda _, index: log.append(index), index)
        assert log == []
    return log


def test_shuffle_waits_to_run_and_repeats_from_its_seed():
    assert shuffled(1) == shuffled(1) != shuffled(2)
    assert sorted(shuffled(1)) == list(range(20)) != shuffled(1)


def test_shuffle_runs_one_op_at_a_time_for_many_waiters(make_engine, eager_switching):
    engine, running = make_engine(mode="shuffle"), threading.Lock()

    def alone(op_ctx):
        assert running.acquire(False)
        sum(range(1000))
        running.release()

    def work():
        for _ in range(300):
            engine.push(alone).result(TIMEOUT)

    with in_thread(work), in_thread(work):
        work()
    assert engine.stats()["done"] == 900


def test_the_environment_gives_the_defaults(monkeypatch):
    monkeypatch.setenv("DEPENGINE_WORKERS", " 3 ")
    assert repr(de.Engine()) == "<Engine threaded, 3 worker(s), 0 unfinished>"
    monkeypatch.setenv("DEPENGINE_MODE", "Shuffle\n")
    assert repr(de.Engine(seed=5)) == "<Engine shuffle, seed 5, 0 unfinished>"
    assert "threaded, 7" in repr(de.Engine(7, mode="threaded"))


@pytest.mark.parametrize(
    ("name", "value"),
    [("DEPENGINE_WORKERS", "0"), ("DEPENGINE_WORKERS", "two"), ("DEPENGINE_MODE", "fast")],
)
def test_a_bad_variable_is_named(monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    with pytest.raises(ValueError, match=f"{name} .*{value!r}"):
        de.Engine()


@pytest.mark.parametrize(
    "argument", ["workers", "mode", "max_pending", "blas_threads", "gpu_streams", "seed"]
)
@pytest.mark.parametrize("value", [-1, "many", 1.5])
def test_a_bad_setting_is_named(argument, value):
    with pytest.raises((TypeError, ValueError), match=argument):
        de.Engine(**{argument: value})


def test_threads_start_on_demand(threaded):
    assert threaded.stats()["threads"] == 0
    with held(threaded):
        assert 1 <= threaded.stats()["threads"] <= 4


def test_an_op_fails_if_no_thread_can_start(single, monkeypatch):
    def refuse(thread):
        raise RuntimeError("can't start new thread")

    with monkeypatch.context() as patch:
        patch.setattr(threading.Thread, "start", refuse)
        op = single.push(nothing)
    with pytest.raises(de.EngineError, match="no worker thread could be started"):
        op.result(TIMEOUT)
    assert single.push(lambda _: 1).result(TIMEOUT) == 1
