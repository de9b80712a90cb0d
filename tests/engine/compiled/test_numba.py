"""numba functions as the steps of a compiled graph."""

import gc

import numpy as np
import pytest

import depengine as de
from tests.engine.compiled.kernels import compiled
from tests.support import TIMEOUT, needs_compiled, next_line, notes

numba = pytest.importorskip("numba")


class DivergedError(Exception):
    pass


@numba.njit
def relax(u, dt, out: de.Out):
    if dt > 1:
        raise DivergedError("dt is too large", dt)
    for i in range(len(out)):
        out[i] = u[i + 1] + dt * (u[i] - 2 * u[i + 1] + u[i + 2])


def sweep_twice(step, state, dt):
    for u, out in (state, state[::-1]):
        for start in range(0, 40, 8):
            step(u[start : start + 10], dt, out[start + 1 : start + 9])


def test_launches_equal_the_plain_loop(engine):
    state = np.random.default_rng(0).random((2, 42))
    expected = state.copy()
    graph = compiled(engine, lambda: sweep_twice(de.task(relax), state, de.param("dt", 0.1)))
    for dt in [0.2, 0.3]:
        op = graph.launch(times=50, dt=dt)
        for _ in range(50):
            sweep_twice(relax, expected, dt)
    op.result(TIMEOUT)
    assert np.array_equal(state, expected)


@needs_compiled
def test_its_steps_need_no_gil(threaded):
    graph = compiled(threaded, lambda: sweep_twice(de.task(relax), np.zeros((2, 42)), 0.1))
    assert "no step takes the GIL" in graph.describe()


def test_an_exception_arrives_as_itself_and_the_graph_can_run_again(engine):
    u, out, step = np.ones(3), np.zeros(1), de.task(relax)
    with engine.activate(), engine.capture() as graph:
        site = next_line()
        step(u, de.param("dt", 0.1), out)
    graph = graph.compile()
    with pytest.raises(DivergedError) as caught:
        graph.launch(dt=2).result(TIMEOUT)
    assert caught.value.args == ("dt is too large", 2.0)
    assert f"'relax' pushed at {site}" in notes(caught.value)
    graph.launch().result(TIMEOUT)
    engine.wait_for_var(out, TIMEOUT)
    assert out == 1


def test_the_graph_outlives_the_function_and_its_arrays(engine):
    total = np.zeros(1)

    def pushes():
        def add(source, target):
            target[0] += source.sum()

        de.task(numba.njit(add), writes=[1])(np.ones(100_000), total)

    graph = compiled(engine, pushes)
    gc.collect()
    graph.launch(times=3).result(TIMEOUT)
    assert total == 300_000
