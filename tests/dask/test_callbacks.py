"""Dask's callbacks, and its cache setting."""

import copy
import io
import threading

import dask
import dask.array as da
import pytest
from dask.callbacks import Callback
from dask.diagnostics import CacheProfiler, Profiler, ProgressBar
from dask.task_spec import Task, TaskRef

import depengine as de
from tests.dask.support import assert_idle, chain, fail, inc
from tests.support import Boom


class Log(Callback):
    def __init__(self):
        self.calls = []

    def _start(self, dsk):
        self.calls.append(("start", set(dsk)))

    def _start_state(self, dsk, state):
        self.calls.append(("start_state", copy.deepcopy(state)))

    def _pretask(self, key, dsk, state):
        self.calls.append(("pretask", key, copy.deepcopy(state)))

    def _posttask(self, key, value, dsk, state, worker):
        self.calls.append(("posttask", key, value, copy.deepcopy(state)))

    def _finish(self, dsk, state, failed):
        self.calls.append(("finish", failed, copy.deepcopy(state)))


def test_callbacks_see_what_dasks_own_scheduler_shows(engine):
    graph = {"a": 1, "b": (inc, "a"), "c": (max, "a", "b"), "d": (inc, "c"), "unused": (inc, "a")}
    with Log() as ours:
        de.dask_get(graph, ["b", "d"])
    with Log() as theirs:
        dask.get(graph, ["b", "d"])
    assert ours.calls == theirs.calls and len(ours.calls) == 9


def test_each_task_is_in_one_state_whatever_the_order(engine, eager_switching):
    seen = []

    def pretask(key, dsk, state):
        names = "waiting", "ready", "running", "finished"
        keys = [key for name in names for key in state[name]]
        assert len(keys) == len(set(keys)) == 120 and key in state["running"]
        seen.append(key)

    graph = {key: task for n in range(40) for key, task in chain(3, f"x{n}").items()}
    de.dask_get(graph, list(graph), callbacks=[Callback(pretask=pretask)])
    assert sorted(seen) == sorted(graph)


def test_given_callbacks_replace_the_active_ones(engine):
    given = Log()
    with Log() as active:
        de.dask_get(chain(1), ("x", 0), callbacks=[given._callback])
    assert len(given.calls) == 5 and not active.calls


def test_a_nested_computation_has_no_callbacks(engine):
    with Log() as log:
        de.dask_get({"outer": (lambda: de.dask_get(chain(3), ("x", 2)),)}, "outer")
    assert [call[1] for call in log.calls if call[0] == "pretask"] == ["outer"]


def test_a_callback_may_compute(make_engine, mode):
    results = []

    def posttask(*details):
        results.extend(de.dask_get(chain(3), ("x", 2)) for _ in range(3))

    graph = {f"t{n}": (int,) for n in range(10)}
    with make_engine(2, mode=mode).activate(), Callback(posttask=posttask):
        de.dask_get(graph, list(graph))
    assert results == [2] * 30


def test_finish_hears_of_a_failure(engine):
    with Log() as log, pytest.raises(ValueError, match="the first"):
        de.dask_get({"a": (fail,)}, "a")
    assert [call[0] for call in log.calls] == ["start", "start_state", "pretask", "finish"]
    assert log.calls[-1][1] is True


@pytest.mark.parametrize("hook", ["start", "start_state", "pretask", "posttask", "finish"])
def test_an_error_in_a_callback_is_raised(engine, hook):
    def throw(*details):
        raise Boom

    log = Log()
    with pytest.raises(Boom):
        de.dask_get(chain(5), ("x", 4), callbacks=[log, Callback(**{hook: throw})])
    assert log.calls[-1][:2] == ("finish", hook != "finish")
    assert_idle(engine)


def test_dasks_diagnostics(threaded):
    out = io.StringIO()
    with ProgressBar(dt=0.001, out=out), Profiler() as profiler, CacheProfiler() as sizes:
        assert da.ones(40, chunks=4).sum().compute(scheduler=de.dask_get) == 40
    assert "100% Completed" in out.getvalue()
    assert len(profiler.results) == len(sizes.results) == threaded.stats()["done"]
    assert threading.get_ident() not in {task.worker_id for task in profiler.results}


def test_a_value_from_a_start_callback_spares_the_tasks_before_it(engine):
    with Callback(start=lambda dsk: dsk.update({("x", 7): 100})):
        assert de.dask_get(chain(10), ("x", 9)) == 102
    assert engine.stats()["pushed"] == 2


def test_dasks_opportunistic_cache(engine):
    pytest.importorskip("cachey")
    from dask.cache import Cache

    with Cache(1e6):
        assert de.dask_get(chain(5), ("x", 4)) == 4
        assert de.dask_get(chain(7), ("x", 6)) == 6
    assert engine.stats()["pushed"] == 7


def test_the_cache_setting_supplies_and_keeps_values(engine):
    cache = {"given": 1}
    graph = {"a": Task("a", inc, TaskRef("given")), "b": (inc, "a")}
    with dask.config.set(cache=cache):
        assert de.dask_get(graph, "b") == 3
    assert cache == {"b": 3}
