"""Splits recorded time into holding the GIL, waiting for it, and running without it.

Waiting for the GIL is not work, and neither is the cost of recording. The time that a worker spends
between two ops is added, since a run without a trace has it too. All times are in µs.
"""

from __future__ import annotations

from typing import Any

import numpy
from numpy import asarray

from .model import Trace, TraceError

Array = numpy.typing.NDArray[Any]

# The pool keeps shorter ops on one worker. engine/executors/durations.py has the same limits.
_SHORT_US, _SHORT_FREE_THREADED_US = 11.0, 2.0
_SWITCH_INTERVAL_US = 5000.0
_PUSH_US = 20.0  # No push takes much longer.
_MOST_GAP_US = 200.0  # A longer gap between two ops is not the engine's doing.
# An op counts as never releasing the GIL if its time without it is below this share and this time.
_NOISE, _MOST_NOISE_US = 0.1, 25.0
_CLOCK_US = 0.2  # About this much of an op's recorded time is the recorder reading the clock.
_MOST_US = 1e18


class _Usage:
    """The running total of the time for which any thread held the GIL, on a grid of times."""

    def __init__(self, began: float, ended: float, ops: int) -> None:
        self._began, self._cells = began, 2**14 + ops
        self._step = max(ended - began, 1.0) / self._cells
        self._total = numpy.zeros(self._cells + 3)

    def _cell(self, times: Array) -> Array:
        return ((times - self._began) / self._step).clip(0, self._cells).astype(numpy.intp)

    def add(self, starts: Array, ends: Array, held: Array) -> None:
        """Spread each time evenly over its interval."""
        first, size = self._cell(starts), len(self._total)
        last = numpy.maximum(self._cell(ends), first + 1)
        rates = held / (last - first)
        changes = numpy.bincount(first + 1, rates, size) - numpy.bincount(last + 1, rates, size)
        self._total += changes.cumsum().cumsum()

    def between(self, starts: Array, ends: Array) -> Array:
        return asarray(self._total[self._cell(ends)] - self._total[self._cell(starts)])


class Costs:
    """Splits a trace's times. Call `of_thread` for every thread that pushes, then `of_ops`."""

    def __init__(self, trace: Trace, own_time: Array, workers: int) -> None:
        ops, kinds, kind_of = trace.ops, trace.ops.kinds(), asarray(trace.ops.label)
        self._own, self._kind_of, self._rivals = own_time, kind_of, workers + 1
        self._starts = asarray(ops.start)
        self._ends = self._starts + asarray(ops.length)
        self._cpu = asarray(ops.cpu).clip(0, own_time)
        self._threads = _threads_of(trace)
        self.is_free_threaded = (trace.header or {}).get("free_threaded") is True
        self.is_measured = bool(self._threads) or not numpy.isnan(ops.gil).all()
        self.gil = numpy.nan_to_num(asarray(ops.gil).clip(0, own_time))

        lanes = [kind.ran and kind.lane in ("worker", "prioritized") for kind in kinds]
        on_worker = asarray(lanes, bool)[kind_of]
        # Only the steps of a compiled graph run on a worker without a CPU time of their own.
        self.is_step = on_worker & numpy.isnan(self._cpu) & (asarray(ops.pusher) >= 0)
        self.is_dispatched = on_worker & ~self.is_step
        self.dispatch, recording = self._between_ops(trace)
        self.recording = sum(time for _, time in self._threads.values())

        self._short = _SHORT_FREE_THREADED_US if self.is_free_threaded else _SHORT_US
        is_short = self.is_dispatched & (own_time < self._short)
        self._in_usage = numpy.where(is_short, own_time, self.gil)
        self._in_usage += self.is_dispatched * (self.dispatch + recording)
        # The engine pauses a pusher while short ops run.
        self._pauses = float(self._in_usage[is_short].sum())
        self._usage = _Usage(float(self._starts.min()), float(self._ends.max()), len(ops))
        if self.is_measured:
            self._usage.add(self._starts, self._ends, self._in_usage)
        self._of_threads: list[tuple[Array, Array, Array]] = []

    def _between_ops(self, trace: Trace) -> tuple[float, float]:
        """Return what a worker spends on each op outside its function, and on recording it."""
        ops, chosen = trace.ops, numpy.flatnonzero(self.is_dispatched)
        tracks = asarray(ops.track)[chosen]
        if self._threads and len(chosen) and not self.is_step.any():
            pushers = asarray(ops.pusher)
            workers = set(_distinct(tracks)) - set(_distinct(-1 - pushers[pushers < 0]))
            times = [self._threads.get(track, (0.0, 0.0)) for track in workers]
            held, recording = asarray(times).reshape(-1, 2).sum(0) / len(chosen)
            return float(held), float(recording)
        order = numpy.lexsort((self._starts[chosen], tracks))
        before, after = chosen[order[:-1]], chosen[order[1:]]
        gaps = self._starts[after] - self._ends[before]
        was_ready = asarray(ops.ready)[after] <= self._ends[before]
        is_between = was_ready & (numpy.diff(tracks[order]) == 0) & (gaps >= 0)
        gaps = gaps[is_between & (gaps < _MOST_GAP_US)]
        return (float(numpy.median(gaps)) if len(gaps) else 0.0), 0.0

    def of_thread(self, track: int, lengths: Array, ends: Array) -> tuple[Array, Array]:
        """Split the pieces of a thread that pushes into time with the GIL and time without."""
        held, recording = self._threads.get(track, (0.0, 0.0))
        if not (total := held + recording):
            return numpy.zeros_like(lengths), lengths
        waiting = self._usage.between(ends - lengths, ends).clip(0, lengths)
        # A thread that hardly runs is asleep, rather than waiting for the GIL.
        most = self._rivals * total + self._pauses + _SWITCH_INTERVAL_US
        most = min(most, max(lengths.sum() - total, 0))
        if waiting.sum() > most:
            waiting *= most / waiting.sum()
        working = lengths - waiting
        with_gil = numpy.minimum(working, _level(working, total))
        self._of_threads.append((ends - lengths, ends, with_gil))
        return with_gil * (held / total), working - with_gil

    def of_ops(self) -> tuple[Array, Array]:
        """Return each op's time of work, and the part of it that no other op can overlap."""
        if self._of_threads:
            self._usage.add(*map(numpy.concatenate, zip(*self._of_threads, strict=True)))
        busy = self._own - self._waiting() if self.is_measured else self._own
        is_short = self.is_dispatched & (busy < self._short)
        if self._threads:
            busy = numpy.where(is_short, numpy.maximum(busy - _CLOCK_US, self.gil), busy)
        is_noise = busy - self.gil < numpy.minimum(_NOISE * busy, _MOST_NOISE_US)
        is_serial = is_short | (self.is_dispatched & is_noise)
        return busy, numpy.where(is_serial, busy, self.gil)

    def _waiting(self) -> Array:
        """An op waited for the GIL if it was off the CPU while another thread held it."""
        others = self._usage.between(self._starts, self._ends) - self._in_usage
        off_cpu = numpy.nan_to_num(self._own - numpy.maximum(self._cpu, self.gil))
        waiting = others.clip(0, off_cpu)
        # Ops that hardly use the CPU are asleep or doing I/O instead.
        most = numpy.bincount(self._kind_of, self._rivals * numpy.nan_to_num(self._cpu) + _PUSH_US)
        scale = most / numpy.maximum(numpy.bincount(self._kind_of, waiting), most)
        return asarray(waiting * scale[self._kind_of])


def _distinct(tracks: Array) -> list[int]:
    return numpy.flatnonzero(numpy.bincount(tracks)).tolist()


def _level(lengths: Array, total: float) -> float:
    """Return the cap for which the capped `lengths` add up to `total`.

    Pushing holds the GIL, so whatever a thread does without it lies in its longest pieces.
    """
    ordered = numpy.sort(lengths)
    below = ordered.cumsum() - ordered
    levels = (total - below) / numpy.arange(len(ordered), 0, -1)
    fitting = levels[levels <= ordered]
    return float(fitting[0]) if len(fitting) else numpy.inf


def _threads_of(trace: Trace) -> dict[int, tuple[float, float]]:
    """By track, how long a thread held the GIL outside ops, for the program and for recording."""
    listed = (trace.header or {}).get("gil", {})
    if not isinstance(listed, dict) or not all(map(_is_two_times, listed.values())):
        raise TraceError("it is damaged: the gil in its otherData is not as depengine writes it")
    return {
        trace.tracks["1", thread]: (float(held), float(recording))
        for thread, (held, recording) in listed.items()
        if ("1", thread) in trace.tracks
    }


def _is_two_times(value: object) -> bool:
    return (
        isinstance(value, list)
        and len(value) == 2
        and all(type(time) in (int, float) and 0 <= time < _MOST_US for time in value)
    )
