"""How well a trace on one worker predicts the time of a run on two workers without a trace.

It exits with status 1 if a prediction is off by more than 15%. Names on the command line pick
among the programs.
"""

import contextlib
import gc
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from scipy.linalg import blas

import depengine as de

REPEATS = 11
TOLERANCE = 0.15
TILES, TILE = 8, 256

# A program sets up its data, and returns the function that pushes its ops.
Program = Callable[[de.Engine], Callable[[], None]]


@de.task
def factor(a: de.InOut) -> None:
    for k in range(len(a) - 1):
        a[k + 1 :, k] /= a[k, k]
        blas.dger(-1.0, np.r_[np.zeros(k + 1), a[k + 1 :, k]],
                  np.r_[np.zeros(k + 1), a[k, k + 1 :]], a=a, overwrite_a=True)  # fmt: skip


@de.task
def solve_row(lu: np.ndarray, a: de.InOut) -> None:
    blas.dtrsm(1.0, lu, a, lower=True, diag=True, overwrite_b=True)


@de.task
def solve_column(lu: np.ndarray, a: de.InOut) -> None:
    blas.dtrsm(1.0, lu, a, side=1, overwrite_b=True)


@de.task
def update(left: np.ndarray, top: np.ndarray, a: de.InOut) -> None:
    blas.dgemm(-1.0, left, top, 1.0, a, overwrite_c=True)


def tiled_lu(engine: de.Engine) -> Callable[[], None]:
    rng, tiles = np.random.default_rng(0), range(TILES)
    a = [[np.asfortranarray(rng.random((TILE, TILE))) for _ in tiles] for _ in tiles]
    for k in tiles:
        a[k][k] += TILES * TILE * np.eye(TILE)

    def push() -> None:
        for k in tiles:
            factor(a[k][k])
            for i in tiles[k + 1 :]:
                solve_row(a[k][k], a[k][i])
                solve_column(a[k][k], a[i][k])
            for i in tiles[k + 1 :]:
                for j in tiles[k + 1 :]:
                    update(a[i][k], a[k][j], a[i][j])

    return push


@de.task
def work(turns: int, x: np.ndarray, out: de.Out) -> None:
    """The loop holds the GIL, and the sine does not."""
    total = 0
    for turn in range(turns):
        total += turn
    np.sin(x, out=out)


def mixture(ops: int, turns: int, size: int) -> Program:
    def program(engine: de.Engine) -> Callable[[], None]:
        x, outs = np.linspace(0, 100, size), [np.ones(size) for _ in range(16)]

        def push() -> None:
            for op in range(ops):
                work(turns, x, outs[op % len(outs)])

        return push

    return program


def nothing(op_ctx: de.OpContext) -> None:
    pass


def empty_pushes(engine: de.Engine) -> Callable[[], None]:
    variables = [[engine.new_var()] for _ in range(64)]

    def push() -> None:
        for op in range(200_000):
            engine.push(nothing, writes=variables[op % 64])

    return push


PROGRAMS: dict[str, Program] = {
    "lu-on-scipy": tiled_lu,
    "python": mixture(200, 40_000, 1),
    "python-short": mixture(5000, 1500, 1),
    "gil-free": mixture(200, 0, 200_000),
    "gil-free-short": mixture(3000, 0, 10_000),
    "quarter-gil": mixture(200, 12_000, 150_000),
    "half-gil": mixture(200, 25_000, 100_000),
    "mostly-gil": mixture(200, 40_000, 50_000),
    "tiny-tasks": mixture(50_000, 0, 4),
    "empty-pushes": empty_pushes,
}


def run(program: Program, workers: int, path: Path | None = None) -> float:
    with de.Engine(workers, blas_threads=1) as engine:
        push = program(engine)
        gc.collect()
        with contextlib.nullcontext() if path is None else engine.trace(path):
            start = time.perf_counter()
            push()
            engine.wait_for_all()
            return time.perf_counter() - start


def predict(program: Program, path: Path) -> float:
    run(program, 1, path)
    command = [sys.executable, "-m", "depengine", "trace", "summary", "--json", str(path)]
    return float(json.loads(subprocess.check_output(command))["predicted_wall_us"]["2"]) / 1e6


def main(names: list[str], path: Path) -> bool:
    print(f"ms, median of {REPEATS}")
    print(f"{'':16}{'1 worker':>11}{'2 workers':>11}{'predicted':>11}{'error':>8}")
    errors = []
    for name in names:
        program = PROGRAMS[name]
        run(program, 2)
        rounds = [
            (run(program, 1), run(program, 2), predict(program, path)) for _ in range(REPEATS)
        ]
        one, two, guess = (statistics.median(column) * 1e3 for column in zip(*rounds, strict=True))
        # The machine's speed drifts, so each prediction is compared with the run beside it.
        errors.append(statistics.median(ours / real - 1 for _, real, ours in rounds))
        print(f"{name:16}{one:11.0f}{two:11.0f}{guess:11.0f}{errors[-1]:+8.0%}", flush=True)
    return max(map(abs, errors)) <= TOLERANCE


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(not main(sys.argv[1:] or list(PROGRAMS), Path(folder, "trace.json")))
