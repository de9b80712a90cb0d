"""An empty Python step, against an empty Python op on MXNet's engine."""

import statistics
from collections.abc import Callable
from functools import partial

from graphs import GRAPHS
from overhead import Timer, capture, mxnet_timer, nothing

import depengine as de

from .timing import WORKERS, at_least, in_turns, print_row, seconds_of

STEPS = 1000
TIMES = 500
MXNET_OPS = 10_000


def time_ours(shape: str, fn: Callable[..., None], times: int) -> tuple[float, None]:
    with de.Engine(WORKERS) as engine:
        graph, _ = capture(engine, shape, STEPS, fn)
        compiled = graph.compile()
        return seconds_of(lambda: compiled.launch(times=times).result()) / (STEPS * times), None


def time_mxnet(timer: Timer, shape: str) -> tuple[float, None]:
    return timer(shape, MXNET_OPS) / MXNET_OPS, None


def check_that_steps_run(shape: str) -> None:
    """An empty step leaves no result to compare, so the calls are counted in a run of its own."""
    calls: list[None] = []
    time_ours(shape, lambda op_ctx: calls.append(None), 3)
    assert len(calls) == 3 * STEPS


def compare(repeats: int, mxnet_python: str) -> None:
    print("Empty Python steps: µs per step, and our speed over MXNet's")
    print_row("", "MXNet", "depengine", "/ MXNet")
    rows = []
    with mxnet_timer(mxnet_python) as timer:
        for shape in GRAPHS:
            check_that_steps_run(shape)
            trials = {
                "MXNet": partial(time_mxnet, timer, shape),
                "depengine": partial(time_ours, shape, nothing, TIMES),
            }
            theirs, ours = in_turns(trials, repeats).values()
            rows.append([theirs * 1e6, ours * 1e6, theirs / ours])
            print_row(shape, *rows[-1])
    means = [statistics.geometric_mean(column) for column in zip(*rows, strict=True)]
    print_row("geometric mean", *means, note=at_least(100, means[-1]))
