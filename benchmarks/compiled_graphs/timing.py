"""How the contestants are timed, checked and printed."""

import gc
import statistics
import time
from collections.abc import Callable
from typing import Any

import numpy as np

WORKERS = 2

# A trial runs once, and returns its seconds and its result.
Trial = Callable[[], tuple[float, Any]]


def seconds_of(run: Callable[[], object]) -> float:
    start = time.perf_counter()
    run()
    return time.perf_counter() - start


def in_place(run: Callable[[], object], state: np.ndarray) -> Trial:
    """A trial that changes `state`, and leaves it as it was for the next."""

    def trial() -> tuple[float, np.ndarray]:
        initial = state.copy()
        seconds = seconds_of(run)
        result = state.copy()
        state[...] = initial
        return seconds, result

    return trial


def in_turns(trials: dict[str, Trial], repeats: int) -> dict[str, float]:
    """The median seconds of each. Taking turns makes a slow spell fall on all alike."""
    samples: dict[str, list[float]] = {name: [] for name in trials}
    gc.collect()
    for _ in range(repeats):
        results = []
        for name, trial in trials.items():
            time.sleep(0.02)  # The threads of the one before may still be spinning.
            seconds, result = trial()
            samples[name].append(seconds)
            results.append(result)
            assert np.array_equal(result, results[0]), f"{name} gave a different result"
    return {name: statistics.median(seconds) for name, seconds in samples.items()}


def print_row(title: str, *cells: float | str, note: str = "") -> None:
    texts = [cell if isinstance(cell, str) else f"{cell:.3f}" for cell in cells]
    line = f"{title:34}" + "".join(f"{text:>12}" for text in texts) + f"  {note}"
    print(line.rstrip(), flush=True)


def verdict(target: str, is_met: bool) -> str:
    return f"target {target}: {'met' if is_met else 'MISSED'}"


def at_least(target: float, ratio: float) -> str:
    return verdict(f"{target:g}", ratio >= target)
