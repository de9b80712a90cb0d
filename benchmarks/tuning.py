"""Times other installs against this one, on the workloads that the engine's tuning is meant for.

To see what an optimisation gains, install a build without it and pass that build's Python.
"""

import argparse
import hashlib
import statistics
import subprocess
import sys
import time
from functools import partial

import depengine as de


def digest(op_ctx: object, data: bytes) -> None:
    if data:
        hashlib.sha256(data)  # This releases the GIL.


def stencil(ops: int, width: int, size: int, **settings: int | None) -> float:
    """Microseconds per op, each of which hashes `size` bytes."""
    data = bytes(size)
    with de.Engine(**{"workers": 2, **settings}) as engine:
        rows = [[engine.new_var() for _ in range(width)] for _ in range(2)]
        pushes = [
            (rows[row][max(cell - 1, 0) : cell + 2], [rows[1 - row][cell]])
            for row in range(2)
            for cell in range(width)
        ]
        start = time.perf_counter()
        for reads, writes in pushes * (ops // len(pushes)):
            engine.push(digest, data, reads=reads, writes=writes)
        engine.wait_for_all()
        return (time.perf_counter() - start) / ops * 1e6


def backlog(ops: int) -> float:
    """Microseconds per op, when none can start until all are pushed."""
    with de.Engine(2, max_pending=None) as engine:
        var, held = engine.new_var(), []
        engine.push_async(held.append, writes=[var])
        engine.push(digest, b"").result()
        start = time.perf_counter()
        for _ in range(ops):
            engine.push(digest, b"", writes=[var])
        held[0].async_on_complete()
        engine.wait_for_all()
        return (time.perf_counter() - start) / ops * 1e6


WORKLOADS = {
    "empty ops": partial(stencil, 200_000, 8, 0),
    "300,000 pending": partial(backlog, 300_000),
    "64 KiB, 2 wide": partial(stencil, 10_000, 2, 2**16),
    "16 KiB, 8 wide": partial(stencil, 20_000, 8, 2**14),
    "32 workers": partial(stencil, 200_000, 64, 0, workers=32),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peers", nargs="*", metavar="PYTHON", help="the Python of another install")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--run", choices=WORKLOADS, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.run:
        print(WORKLOADS[args.run]())
        return
    for name in WORKLOADS:
        times: dict[str, list[float]] = {python: [] for python in [sys.executable, *args.peers]}
        for _ in range(args.rounds):
            for python, runs in times.items():
                runs.append(float(subprocess.check_output([python, __file__, "--run", name])))
        ours = statistics.median(times.pop(sys.executable))
        print(f"{name}: {ours:.2f} µs per op", flush=True)
        for python, runs in times.items():
            print(f"  {statistics.median(runs) / ours:5.2f} times that on {python}")


if __name__ == "__main__":
    main()
