"""Counts the CUDA runtime and driver calls for each op of a chain, beside plain CuPy's.

It needs the real CuPy on the stand-in in tests/hostcuda, which does the counting. It times nothing.
"""

from __future__ import annotations

import ctypes
import gc
from collections import Counter
from typing import TYPE_CHECKING

import cupy

import depengine as de

if TYPE_CHECKING:
    from collections.abc import Callable

OPS = 100
NAMES = {"submit": "cuLaunchKernel"}  # The stand-in counts a launch under its own name.


def calls_so_far() -> Counter[str]:
    read = ctypes.CDLL("libcuda.so.1").hostcuda_call_counts
    read.restype = ctypes.c_char_p
    rows = map(str.split, read().decode().splitlines())
    return Counter({NAMES.get(name, name): int(count) for name, count in rows})


def calls_of(run: Callable[[], None]) -> Counter[str]:
    """Count a run, after others have loaded the kernel and started the threads."""
    for _ in range(3):
        run()
    gc.collect()
    before = calls_so_far()
    run()
    return calls_so_far() - before


def measure() -> dict[str, Counter[str]]:
    x = cupy.zeros(8)

    def step(op_ctx: object = None) -> None:
        cupy.add(x, 1, out=x)

    def plain() -> None:
        for _ in range(OPS):
            step()
        cupy.cuda.get_current_stream().synchronize()

    counts = {"plain CuPy": calls_of(plain)}
    with de.Engine(mode="threaded", check=False) as engine, de.gpu():
        var = engine.new_var()

        def chain() -> None:
            for _ in range(OPS):
                engine.push(step, writes=var)
            engine.wait_for_all()

        counts["engine"] = calls_of(chain)
    assert x.get()[0] == 8 * OPS
    return counts


def main() -> None:
    counts = measure()
    print(f"{'calls for each op':36}" + "".join(f"{column:>12}" for column in counts))
    for name in sorted(set().union(*counts.values())):
        print(f"{name:36}" + "".join(f"{one[name] / OPS:12.2f}" for one in counts.values()))
    print(f"{'all':36}" + "".join(f"{one.total() / OPS:12.2f}" for one in counts.values()))


if __name__ == "__main__":
    main()
