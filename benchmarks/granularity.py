"""How small a task can be and still pay, for us, MXNet and Dask."""

import argparse
import gc
import math
import statistics
import time
from functools import partial

import dask.threaded
from overhead import WORKERS, Timer, mxnet_timer
from patterns import in_place, inputs_of, kernel

import depengine as de

SWEPT = ("stencil", "FFT", "tree", "all-to-all")
SIZES = [2**power for power in range(11, 22)]
Curve = list[tuple[float, float]]  # grain in µs, and efficiency


def time_depengine(pattern: str, tasks: int, size: int) -> float:
    inputs = inputs_of(pattern, tasks)
    fn, outputs = in_place(inputs, bytes(size))
    with de.Engine(WORKERS) as engine:
        variables = [engine.new_var() for _ in inputs]
        reads = [[variables[i] for i in before] for before in inputs]
        gc.collect()
        start = time.perf_counter()
        for task in range(tasks):
            engine.push(fn, task, reads=reads[task], writes=variables[task])
        engine.wait_for_all()
        seconds = time.perf_counter() - start
    assert outputs == list(range(tasks))
    return seconds


def time_dask(pattern: str, tasks: int, size: int) -> float:
    data = bytes(size)
    graph = {
        f"t{task}": (partial(kernel, task, data, before), *[f"t{i}" for i in before])
        for task, before in enumerate(inputs_of(pattern, tasks))
    }
    gc.collect()
    start = time.perf_counter()
    outputs = dask.threaded.get(graph, list(graph), num_workers=WORKERS)
    seconds = time.perf_counter() - start
    assert list(outputs) == list(range(tasks))
    return seconds


def time_serial(pattern: str, tasks: int, size: int) -> float:
    fn, _ = in_place(inputs_of(pattern, tasks), bytes(size))
    start = time.perf_counter()
    for task in range(tasks):
        fn(None, task)
    return time.perf_counter() - start


def per_task(timers: dict[str, Timer], pattern: str, size: int, repeats: int) -> dict[str, float]:
    """Microseconds of wall time. The timers take turns, so that a slow spell falls on all."""
    tasks = min(2000, 2**28 // size)
    rounds = [[timer(pattern, tasks, size) for timer in timers.values()] for _ in range(repeats)]
    columns = zip(timers, zip(*rounds, strict=True), strict=True)
    return {name: statistics.median(times) / tasks * 1e6 for name, times in columns}


def compare_two_wide(timers: dict[str, Timer]) -> None:
    timers = {**timers, "serial": time_serial}
    print("µs per task on the two-wide stencil")
    print(f"{'':12}" + "".join(f"{name:>12}" for name in timers))
    for size in (2**14, 2**16, 2**18):
        costs = per_task(timers, "two-wide", size, 7)
        print(f"{size // 1024:8} KiB" + "".join(f"{cost:12.1f}" for cost in costs.values()))


def sweep(timers: dict[str, Timer]) -> dict[str, dict[str, Curve]]:
    costs = {(p, size): per_task(timers, p, size, 3) for p in SWEPT for size in SIZES}
    peak = max(size / min(row.values()) for (_, size), row in costs.items())
    return {
        pattern: {
            name: [
                (costs[pattern, size][name] * WORKERS, size / costs[pattern, size][name] / peak)
                for size in SIZES
            ]
            for name in timers
        }
        for pattern in SWEPT
    }


def smallest_grain(curve: Curve) -> float:
    """Where the efficiency last rises through a half, between the two sizes on either side."""
    below = max((i for i, (_, efficiency) in enumerate(curve) if efficiency < 0.5), default=None)
    if below is None or below == len(curve) - 1:
        return curve[0][0] if below is None else math.inf
    (small, low), (large, high) = curve[below : below + 2]
    return small * (large / small) ** ((0.5 - low) / (high - low))


def plot(curves: dict[str, dict[str, Curve]], path: str) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(11, 3), layout="constrained")
    panels = figure.subplots(1, len(curves), sharex=True, sharey=True)
    for panel, (pattern, by_name) in zip(panels, curves.items(), strict=True):
        for (name, curve), marker in zip(by_name.items(), "os^", strict=True):
            panel.semilogx(*zip(*curve, strict=True), marker=marker, markersize=4, label=name)
        panel.axhline(0.5, color="grey", linestyle=":")
        panel.set(title=pattern, xlabel="grain (µs)", ylim=(0, 1.03))
    panels[0].set_ylabel("efficiency")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right center")
    figure.savefig(path, dpi=90)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mxnet-python", required=True, help="a Python with MXNet 1.9.1")
    parser.add_argument("--plot", help="where to save the sweep as an image")
    options = parser.parse_args()
    with mxnet_timer(options.mxnet_python) as time_mxnet:
        timers = {"depengine": time_depengine, "MXNet": time_mxnet, "Dask": time_dask}
        compare_two_wide(timers)
        curves = sweep(timers)
    print("\nsmallest grain in µs that keeps half of the peak")
    print(f"{'':12}" + "".join(f"{name:>12}" for name in timers))
    for pattern, by_name in curves.items():
        print(f"{pattern:12}" + "".join(f"{smallest_grain(c):12.0f}" for c in by_name.values()))
    if options.plot:
        plot(curves, options.plot)


if __name__ == "__main__":
    main()
