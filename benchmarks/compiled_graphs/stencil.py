"""A tiled numba stencil: against prange, launched step by step, and on a crowded machine."""

import os
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import cycle

import numba
import numpy as np

import depengine as de

from .timing import WORKERS, at_least, in_place, in_turns, print_row, seconds_of

TILES = 16
DT = 0.1
FINEST = 2.5  # In microseconds, as all lengths of kernels are.


@numba.njit(error_model="numpy")
def diffuse(u: np.ndarray, dt: float, out: de.Out[np.ndarray]) -> None:
    """Diffusion that slows where the slope is steep. `u` has one more point at either end."""
    for i in range(len(out)):
        left, right = u[i] - u[i + 1], u[i + 2] - u[i + 1]
        flow = left / np.sqrt(1 + left * left) + right / np.sqrt(1 + right * right)
        out[i] = u[i + 1] + dt * flow


@numba.njit(parallel=True)
def run_prange(state: np.ndarray, dt: float, steps: int) -> None:
    """The time loop is compiled too, so that prange never returns to Python."""
    size = (state.shape[1] - 2) // TILES
    for step in range(steps):
        u, out = state[step % 2], state[1 - step % 2]
        for tile in numba.prange(TILES):
            start = tile * size
            diffuse(u[start : start + size + 2], dt, out[start + 1 : start + size + 1])


@numba.njit
def repeat_kernel(u: np.ndarray, out: np.ndarray, calls: int) -> None:
    for _ in range(calls):
        diffuse(u, DT, out)


def points_for(microseconds: float, points: int = 2048, calls: int = 200) -> int:
    """The size of a tile on which the kernel takes this long, without Python's cost of a call."""
    run = partial(repeat_kernel, np.linspace(0, 1, points + 2), np.empty(points), calls)
    per_point = min(seconds_of(run) for _ in range(30)) / (calls * points) * 1e6
    return round(microseconds / per_point / 16) * 16


class Stencil:
    """Time steps go back and forth between two rows. The views are made ahead, for all alike."""

    def __init__(self, microseconds: float, serial_seconds: float = 0.2) -> None:
        self.size = size = points_for(microseconds)
        self.steps = 2 * round(serial_seconds * 1e6 / (2 * TILES * microseconds))
        self.state = np.random.default_rng(0).uniform(1, 2, (2, TILES * size + 2))
        starts = range(0, TILES * size, size)
        self.sweeps = [
            [(u[start : start + size + 2], out[start + 1 : start + size + 1]) for start in starts]
            for u, out in (self.state, self.state[::-1])
        ]

    def run_loop(self, dts: Sequence[float] = ()) -> None:
        for dt, sweep in zip(dts or [DT] * self.steps, cycle(self.sweeps)):
            for u, out in sweep:
                diffuse(u, dt, out)

    def compile(self, engine: de.Engine, sweeps: Sequence[int] = (0, 1)) -> de.CompiledGraph:
        task, dt = de.task(diffuse), de.param("dt", DT)
        with engine.capture() as graph:
            for sweep in sweeps:
                for u, out in self.sweeps[sweep]:
                    task(u, dt, out)
        return graph.compile()

    def run_compiled(self, graph: de.CompiledGraph) -> None:
        graph.launch(times=self.steps // 2).result()

    def costs(self, repeats: int, *runs: Callable[[], object]) -> list[float]:
        """The microseconds per kernel of each run."""
        trials = {f"run {index}": in_place(run, self.state) for index, run in enumerate(runs)}
        in_turns(trials, 1)  # This keeps numba's compilation out of the samples.
        return [each / (self.steps * TILES) * 1e6 for each in in_turns(trials, repeats).values()]


def compare_with_prange(repeats: int) -> None:
    numba.set_num_threads(WORKERS)
    threads = f"prange on {numba.threading_layer()}"
    print(f"A stencil of {TILES} tiles, {threads}: µs per kernel, and our speed over each peer's")
    print_row("", "plain loop", "prange", "depengine", "/ loop", "/ prange")
    for microseconds in (FINEST, 10, 50):
        stencil = Stencil(microseconds)
        with de.Engine(WORKERS) as engine:
            loop, prange, ours = stencil.costs(
                repeats,
                stencil.run_loop,
                partial(run_prange, stencil.state, DT, stencil.steps),
                partial(stencil.run_compiled, stencil.compile(engine)),
            )
        title, note = f"{microseconds} µs, {stencil.size} points", at_least(0.9, prange / ours)
        print_row(title, loop, prange, ours, loop / ours, prange / ours, note=note)


def launch_each(graphs: Sequence[de.CompiledGraph], dts: Sequence[float], waits: bool) -> None:
    for dt, graph in zip(dts, cycle(graphs)):
        launch = graph.launch(dt=dt)
        if waits:
            launch.result()
    launch.result()


def compare_launches(repeats: int) -> None:
    print(f"The {FINEST} µs stencil with a new dt at each launch: µs per kernel, and our speed-up")
    print_row("", "plain loop", "depengine", "/ loop")
    stencil = Stencil(FINEST)
    with de.Engine(WORKERS) as engine:
        both, each = [stencil.compile(engine)], [stencil.compile(engine, [n]) for n in (0, 1)]
        for title, graphs, sweeps, waits in [
            ("two sweeps a launch", both, 2, False),
            ("one sweep, two graphs in turn", each, 1, False),
            ("two sweeps, waiting for each", both, 2, True),
        ]:
            dts = np.linspace(DT, DT / 2, stencil.steps // sweeps)
            loop, ours = stencil.costs(
                repeats,
                partial(stencil.run_loop, dts.repeat(sweeps).tolist()),
                partial(launch_each, graphs, dts.tolist(), waits),
            )
            note = "" if waits else at_least(1.3, loop / ours)
            print_row(title, loop, ours, loop / ours, note=note)


@contextmanager
def busy_processes(count: int) -> Iterator[None]:
    # They watch their parent, so that they end even if it is killed.
    code = f"import os\nwhile os.getppid() == {os.getpid()}: sum(range(1_000_000))"
    with ExitStack() as stack:
        for _ in range(count):
            process = stack.enter_context(subprocess.Popen([sys.executable, "-c", code]))
            stack.callback(process.kill)
        yield


def compare_when_crowded(repeats: int) -> None:
    print(f"The {FINEST} µs stencil on {WORKERS} crowded cores: µs per kernel, and our speed-up")
    print_row("", "plain loop", "depengine", "/ loop")
    stencil = Stencil(FINEST, serial_seconds=0.3)
    for title, workers, others in [("two busy processes", WORKERS, 2), ("eight workers", 8, 0)]:
        with de.Engine(workers) as engine:
            run_ours = partial(stencil.run_compiled, stencil.compile(engine))
            with busy_processes(others):
                loop, ours = stencil.costs(repeats, stencil.run_loop, run_ours)
        print_row(title, loop, ours, loop / ours, note=at_least(0.7, loop / ours))
