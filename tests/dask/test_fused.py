"""The shorter way through fused tasks, against Dask's own."""

import weakref

import dask.array as da
import dask.order
import pytest
from dask.task_spec import Task, TaskRef
from hypothesis import given
from hypothesis import strategies as st

import depengine as de
from depengine.engine.dask.fused import call
from depengine.engine.runtime.private import graph_of_dask_task
from tests.dask.support import Chunk, inc
from tests.support import no_collection


@given(st.lists(st.sets(st.integers(0, 7), max_size=3), min_size=1, max_size=7), st.booleans())
def test_any_fused_task_gives_dasks_result_and_runs_each_step_once(choices, is_nested):
    ran = []

    def step(name, *inputs):
        ran.append(name)
        return name, inputs

    keys, steps = ["input"], []
    for number, chosen in enumerate(choices):
        needs = [TaskRef(keys[one % len(keys)]) for one in sorted(chosen)]
        keys.append(f"step{number}")
        steps.append(Task(keys[-1], step, number, *needs))
    unused = set(keys[1:]).difference(*[one.dependencies for one in steps])
    fused = Task.fuse(*steps, Task("last", step, -1, *map(TaskRef, sorted(unused))))
    if is_nested:
        fused = Task.fuse(fused, Task("outer", step, -2, TaskRef("last"), TaskRef("input")))
    result = call(fused, {"input": 5})
    ours, ran[:] = sorted(ran), []
    assert result == fused({"input": 5}) and ours == sorted(ran)


def test_a_chain_holds_few_values_at_once():
    live, counts = weakref.WeakSet(), []

    def make(*inputs):
        live.add(chunk := Chunk())
        counts.append(len(live))
        return chunk

    steps = [Task(("source", n), make) for n in range(10)] + [Task(("link", -1), make)]
    steps += [
        Task(("link", n), make, TaskRef(("link", n - 1)), TaskRef(("source", n))) for n in range(10)
    ]
    with no_collection():
        call(Task.fuse(*steps), {})
    assert max(counts) == 3


def test_the_tasks_of_an_array_are_not_sorted_again(single, monkeypatch):
    """If Dask changed the layout of fused tasks, nothing else would show it but the time."""
    array = (da.ones(40, chunks=4) + 1).sum()
    graph = array.__dask_optimize__(array.dask, array.__dask_keys__())
    assert any(task.has_subgraph() for task in graph.values() if type(task) is Task)
    monkeypatch.setattr(dask.order, "order", lambda *args: pytest.fail("Dask sorted the steps"))
    assert de.dask_get(graph, array.__dask_keys__()) == (80,)


def test_another_layout_is_left_to_dask():
    fused = Task.fuse(Task("a", inc, TaskRef("x")), Task("b", inc, TaskRef("a")))
    assert graph_of_dask_task(fused) is not None
    for args in fused.args[:2], fused.args[:3], fused.args[::-1]:
        assert graph_of_dask_task(Task("b", fused.func, *args)) is None
