"""Times MXNet's engine. Runs in MXNet's own environment: a line of words in, seconds out."""

import ctypes
import sys
import time
from collections.abc import Callable

import mxnet
from graphs import GRAPHS, Step, count_variables
from mixing import addresses_of, last_row, load_kernel, new_grid
from mxnet.base import _LIB, check_call
from patterns import WIDTH, in_place, inputs_of

CALLBACK = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p)
CPU = ctypes.byref((ctypes.c_int * 2)(1, 0))


def run(steps: list[Step], fn: Callable[[int, int], None]) -> float:
    arrays = [mxnet.nd.empty(1) for _ in range(count_variables(steps))]

    def handles(indices: list[int]) -> "ctypes.Array[ctypes.c_void_p]":
        return (ctypes.c_void_p * len(indices))(*(arrays[index].handle for index in indices))

    pushes = [
        (handles(step.reads), len(step.reads), handles([step.write]), ctypes.c_void_p(number))
        for number, step in enumerate(steps)
    ]
    callback, push = CALLBACK(fn), _LIB.MXEnginePushSyncND
    mxnet.nd.waitall()
    start = time.perf_counter()
    for reads, count, writes, number in pushes:
        check_call(push(callback, number, None, CPU, reads, count, writes, 1, None, 0, None))
    mxnet.nd.waitall()
    return time.perf_counter() - start


def run_pattern(pattern: str, tasks: int, size: int) -> float:
    inputs = inputs_of(pattern, tasks)
    fn, outputs = in_place(inputs, bytes(size))
    seconds = run([Step(reads, task) for task, reads in enumerate(inputs)], fn)
    assert outputs == list(range(tasks))
    return seconds


def run_stencil(tasks: int, runs: int, rounds: int) -> tuple[float, list[int]]:
    """Return the seconds of all runs but the first, and the last row of cells."""
    grid, mix = new_grid(WIDTH), load_kernel().mix
    addresses = addresses_of(grid, tasks)
    steps = [Step(reads, task) for task, reads in enumerate(inputs_of("stencil", tasks))]

    def step(context: object, task: int) -> None:
        mix(*addresses[task or 0], rounds)

    seconds = [run(steps, step) for _ in range(1 + runs)]
    return sum(seconds[1:]), last_row(grid).tolist()


def add_tiny_arrays(ops: int) -> float:
    a, b = mxnet.nd.ones(4), mxnet.nd.ones(4)
    mxnet.nd.waitall()
    start = time.perf_counter()
    for _ in range(ops):
        a + b
    mxnet.nd.waitall()
    return time.perf_counter() - start


def main() -> None:
    calls: list[None] = []
    run(GRAPHS["random"](1000), lambda run_ctx, param: calls.append(None))
    assert len(calls) == 1000, "MXNet did not run the callbacks"
    for line in sys.stdin:
        graph, ops, *size = line.split()
        if graph == "mix":
            seconds, cells = run_stencil(int(ops), *map(int, size))
            print(seconds, *cells, flush=True)
        elif size:
            print(run_pattern(graph, int(ops), int(size[0])), flush=True)
        elif graph == "add":
            print(add_tiny_arrays(int(ops)), flush=True)
        else:
            print(run(GRAPHS[graph](int(ops)), lambda run_ctx, param: None), flush=True)


if __name__ == "__main__":
    main()
