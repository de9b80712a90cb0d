"""Counts the instructions that one op takes from push to finish, under valgrind's callgrind.

Unlike a timing, the count hardly depends on what else the machine is doing. Each workload runs
twice, and the second run leaves out the pushes of most batches. So the difference has the cost of
the ops, without that of starting Python and the engine or of holding the workers.
"""

import argparse
import dataclasses
import os
import re
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable
from pathlib import Path

import numpy as np

import depengine as de

BATCH = 256
WIDTH = 16
WORKERS = 2


def nothing(op_ctx: object) -> None:
    pass


@de.task
def update(a: np.ndarray, b: np.ndarray, c: de.InOut[np.ndarray]) -> None:
    pass


def stencil(engine: de.Engine) -> Callable[[], None]:
    """Two rows of variables take turns. Each cell is written from three cells of the other row."""
    rows = [[engine.new_var() for _ in range(WIDTH)] for _ in range(2)]
    pushes = [
        (rows[row % 2][max(cell - 1, 0) : cell + 2], [rows[1 - row % 2][cell]])
        for row in range(BATCH // WIDTH)
        for cell in range(WIDTH)
    ]

    def push_batch() -> None:
        for reads, writes in pushes:
            engine.push(nothing, reads=reads, writes=writes)

    return push_batch


def tiles_of_a_product() -> list[tuple[np.ndarray, ...]]:
    a, b, c = (np.zeros((32, 32)) for _ in range(3))
    cuts = [slice(start, start + 8) for start in range(0, 32, 8)]
    calls = [(a[i, k], b[k, j], c[i, j]) for i in cuts for j in cuts for k in cuts]
    return calls * (BATCH // len(calls))


def three_views(engine: de.Engine) -> Callable[[], None]:
    """Each task takes three tiles, as in a tiled matrix product."""
    calls = tiles_of_a_product()

    def push_batch() -> None:
        for views in calls:
            update(*views)

    return push_batch


@dataclasses.dataclass
class Tiles:
    a: np.ndarray
    b: np.ndarray
    c: np.ndarray


@de.task
def read_all(tiles: Tiles) -> None:
    pass


def dataclass_of_three(engine: de.Engine) -> Callable[[], None]:
    """Each task takes the same tiles inside an object."""
    objects = [Tiles(*views) for views in tiles_of_a_product()]

    def push_batch() -> None:
        for tiles in objects:
            read_all(tiles)

    return push_batch


WORKLOADS = {
    "stencil push": stencil,
    "task with three views": three_views,
    "task with a dataclass": dataclass_of_three,
}


def hold(op_ctx: object, started: threading.Barrier, pushed: threading.Event) -> None:
    started.wait()
    pushed.wait()


def run(workload: str, batches: int, empty: int) -> None:
    with de.Engine(WORKERS) as engine:
        push_batch = WORKLOADS[workload](engine)
        for batch in range(batches):
            # The workers are held during the pushes, so that every run builds the same graph.
            started, pushed = threading.Barrier(WORKERS + 1), threading.Event()
            for _ in range(WORKERS):
                engine.push(hold, started, pushed)
            started.wait()
            if batch < batches - empty:
                push_batch()
            pushed.set()
            engine.wait_for_all()


def count(python: str, workload: str, batches: int, empty: int) -> int:
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "callgrind.out")
        valgrind = ["valgrind", "--quiet", "--tool=callgrind", f"--callgrind-out-file={output}"]
        sizes = [f"--batches={batches}", f"--empty={empty}"]
        subprocess.run(
            [*valgrind, python, __file__, "--run", workload, *sizes],
            env={**os.environ, "PYTHONHASHSEED": "0", "OPENBLAS_NUM_THREADS": "1"},
            check=True,
        )
        return int(re.findall(r"^(?:summary|totals): (\d+)", output.read_text(), re.MULTILINE)[0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer-python", help="the Python of another install to count as well")
    parser.add_argument("--batches", type=int, default=40, help=f"how many times {BATCH} ops")
    parser.add_argument("--run", choices=WORKLOADS, help=argparse.SUPPRESS)
    parser.add_argument("--empty", type=int, default=0, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.run:
        run(args.run, args.batches, args.empty)
        return
    pythons = {"this": sys.executable} | ({"peer": args.peer_python} if args.peer_python else {})
    for name, python in pythons.items():
        # This also writes the bytecode caches, which only the first counted run would pay for.
        for workload in WORKLOADS:
            subprocess.run([python, __file__, "--run", workload, "--batches=1"], check=True)
        source = "import depengine; print('compiled' if depengine.COMPILED else 'interpreted')"
        build = subprocess.check_output([python, "-c", source], text=True).strip()
        print(f"{name}: {python}, {build}")
    print(f"{'instructions per op':24}" + "".join(f"{name:>10}" for name in pythons))
    for workload in WORKLOADS:
        costs = [
            count(python, workload, 4 + args.batches, 0)
            - count(python, workload, 4 + args.batches, args.batches)
            for python in pythons.values()
        ]
        row = "".join(f"{cost / (args.batches * BATCH):10,.0f}" for cost in costs)
        print(f"{workload:24}{row}", flush=True)


if __name__ == "__main__":
    main()
