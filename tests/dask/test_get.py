"""Results, order, memory, and computations inside ops."""

import contextvars
import threading
import weakref
from operator import add

import dask
import dask.array as da
import dask.bag as db
import numpy as np
import pytest
from dask.order import order
from dask.task_spec import Alias, DataNode, Task, TaskRef

import depengine as de
from depengine.engine.dask import graphs
from tests import traces
from tests.dask.support import Chunk, assert_idle, chain, inc
from tests.support import TIMEOUT, eventually, no_collection
from tests.tools.verify.scripts import verify, write


def test_keys_come_back_in_their_own_shape(engine):
    graph = {"a": 1, ("b", 0): (inc, "a"), "c": (sum, ["a", ("b", 0), (inc, "a")]), "d": "c"}
    before = dict(graph)
    assert de.dask_get(graph, "d") == 5
    assert de.dask_get(graph, ("b", 0)) == 2
    assert de.dask_get(graph, [["a", "a"], [["c"], []], ("b", 0)]) == ((1, 1), ((5,), ()), 2)
    assert de.dask_get(graph, []) == de.dask_get({}, []) == ()
    assert graph == before


def test_a_graph_of_nodes(engine):
    graph = {"a": DataNode("a", 1), "b": Task("b", add, TaskRef("a"), 2), "c": Alias("c", "b")}
    assert de.dask_get(graph, ["b", "c"]) == (3, 3)


def test_collections(engine):
    data = np.arange(144.0).reshape(12, 12)
    x = da.from_array(data, chunks=5)
    with dask.config.set(scheduler=de.dask_get):
        assert np.array_equal((x @ x.T - x.max(0)).compute(), data @ data.T - data.max(0))
        assert (x + 1).persist().sum().compute() == (data + 1).sum()
        assert db.range(10, 3).map(inc).sum().compute(unknown_option=1) == 55
        assert dask.compute(dask.delayed(inc)(1), [x[0, 1]]) == (2, [1.0])
    assert engine.stats()["done"] > 30
    assert_idle(engine)


@pytest.mark.parametrize("option", ["scheduler", "pool"])
def test_dasks_own_scheduler_can_use_an_executor(engine, option):
    with engine.executor() as executor:
        assert dask.delayed(inc)(1).compute(**{option: executor}) == 2
    assert engine.stats()["done"] == 1


def test_only_the_needed_tasks_run(engine):
    assert de.dask_get(chain(10), ("x", 3)) == 3
    assert engine.stats()["pushed"] == 4


def test_one_worker_follows_dasks_order(single):
    ran = []

    def note(name, *inputs):
        ran.append(name)

    needs = {f"leaf{n}": [] for n in range(8)}
    needs |= {f"pair{n}": [f"leaf{n}", f"leaf{7 - n}"] for n in range(4)}
    needs["root"] = [f"pair{n}" for n in range(4)]
    graph = {key: Task(key, note, key, *map(TaskRef, needs[key])) for key in needs}
    de.dask_get(graph, "root")
    assert ran == sorted(graph, key=order(graph).get)


def test_num_workers_keeps_dasks_order_and_puts_users_first(threaded, monkeypatch):
    ran = []
    graph = {key: Task(key, ran.append, key) for key in "cba"}
    graph["user"] = Task("user", lambda a: ran.append("user"), TaskRef("a"))
    monkeypatch.setattr(graphs, "order", lambda nodes: {"a": 0, "b": 1, "c": 2, "user": 3})
    de.dask_get(graph, list(graph), num_workers=1)
    assert ran == ["a", "user", "b", "c"]


def test_a_ready_user_of_a_value_goes_before_a_new_source(single, monkeypatch):
    ran = []

    def note(name, *inputs):
        eventually(lambda: single.stats()["pushed"] == 3)
        ran.append(name)

    graph = {"a": Task("a", note, "a"), "b": Task("b", note, "b")}
    graph["user"] = Task("user", note, "user", TaskRef("a"))
    monkeypatch.setattr(graphs, "order", lambda nodes: {"a": 0, "b": 1, "user": 2})
    de.dask_get(graph, ["b", "user"])
    assert ran == ["a", "user", "b"]


@pytest.mark.parametrize("callbacks", [[], [(None,) * 5]], ids=["plain", "watched"])
def test_a_value_is_freed_after_its_last_user(single, callbacks):
    live, counts = weakref.WeakSet(), []

    def make(*inputs):
        live.add(chunk := Chunk())
        counts.append(len(live))
        return chunk

    graph = {("made", n): (make,) for n in range(50)}
    graph |= {("used", n): (bool, ("made", n)) for n in range(50)}
    graph["all"] = sum, [("used", n) for n in range(50)]
    with no_collection():
        assert de.dask_get(graph, "all", callbacks=callbacks) == 50
        assert max(counts) == 1 and not live


def test_a_graph_may_exceed_max_pending(make_engine, mode):
    with make_engine(2, mode=mode, max_pending=2).activate():
        assert de.dask_get(chain(300), ("x", 299)) == 299


def test_tasks_overlap(threaded):
    barrier = threading.Barrier(4, timeout=TIMEOUT)
    graph = {f"t{n}": (barrier.wait,) for n in range(4)}
    assert sorted(de.dask_get(graph, list(graph))) == [0, 1, 2, 3]


def test_num_workers_limits_the_tasks_that_overlap(threaded):
    barrier = threading.Barrier(2, timeout=TIMEOUT)

    def count_unfinished():
        barrier.wait()
        counts = threaded.stats()
        return counts["pending"] + counts["running"]

    graph = dict.fromkeys("abcdef", (count_unfinished,))
    assert max(de.dask_get(graph, list(graph), num_workers=2)) == 2


def test_a_slow_task_holds_up_no_other_under_num_workers(threaded, monkeypatch):
    others_ended = threading.Event()
    graph = {"slow": (others_ended.wait, TIMEOUT)} | chain(6)
    graph["last"] = lambda x: others_ended.set(), ("x", 5)
    places = {key: place for place, key in enumerate(graph)}
    monkeypatch.setattr(graphs, "order", lambda nodes: places)
    assert de.dask_get(graph, ["slow", "last"], num_workers=2) == (True, None)


def test_nested_computations_under_num_workers(make_engine, mode):
    def nested(depth):
        if not depth:
            return 1
        return sum(de.dask_get(dict.fromkeys("ab", (nested, depth - 1)), ["a", "b"], num_workers=1))

    with make_engine(2, mode=mode, max_pending=2).activate():
        assert nested(4) == 16


def test_each_task_has_a_copy_of_the_callers_context(engine):
    variable = contextvars.ContextVar("variable")

    def swap(*inputs):
        return variable.set("task").old_value

    variable.set("caller")
    assert de.dask_get({"a": (swap,), "b": (swap, "a")}, ["a", "b"]) == ("caller", "caller")
    assert variable.get() == "caller"


def test_computing_inside_an_op_or_a_task(make_engine, mode):
    def total(op_ctx=None):
        return da.ones(20, chunks=3).sum().compute(scheduler=de.dask_get)

    with make_engine(1, mode=mode, max_pending=2).activate() as engine:
        assert engine.push(total).result(TIMEOUT) == de.task(total)().result(TIMEOUT) == 20


def test_computing_inside_a_dask_task(make_engine, mode):
    lock = threading.Lock()  # A peer that started during a nested computation would block here.

    def leaves(depth):
        graph = {f"half{n}": (leaves, depth - 1) for n in range(2)}
        return sum(de.dask_get(graph, list(graph))) if depth else 1

    def locked():
        assert lock.acquire(timeout=TIMEOUT)
        try:
            return leaves(3)
        finally:
            lock.release()

    graph = {f"t{n}": (locked,) for n in range(5)}
    with make_engine(1, mode=mode).activate():
        assert de.dask_get(graph, list(graph)) == (8,) * 5


def test_check_mode_has_no_complaint(make_engine):
    with make_engine(2, check=True).activate():
        assert da.from_array(np.ones(9), chunks=2).cumsum(0).compute(scheduler=de.dask_get)[-1] == 9


def test_a_trace_has_the_tasks_names_and_edges(engine, file):
    with engine.trace(file):
        first = dask.delayed(inc)(1)
        dask.delayed(add)(first, first).compute(scheduler=de.dask_get)
    assert ("inc", "add") in {edge[:2] for edge in traces.edges(file)}


def test_verify_accepts_a_script_with_random_keys(tmp_path):
    source = """
        import dask, dask.array as da
        dask.config.set(scheduler=de.dask_get)
        parts = [dask.delayed(abs)(-n) for n in range(6)]
        fill(a, dask.delayed(sum)([dask.delayed(max)(one, parts[2]) for one in parts]).compute())
        x = da.ones((6, 6), chunks=2)
        add(a, (x + x.T).sum().compute())
        de.wait()
        print(a)
    """
    verify(write(tmp_path, source), 0, "--orders", "3")
