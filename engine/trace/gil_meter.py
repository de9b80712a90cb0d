"""Turns samples of the GIL's holder into the time for which each op and thread held it.

A short op gets few samples or none. So an op's share leans on that of all the ops with its name
and about its length, and the more so the fewer samples it has of its own.
"""

from __future__ import annotations

from time import perf_counter_ns

from ..core.thread_state import ThreadState
from ..runtime.gil_sampler import (
    samples_held,
    samples_recording,
    samples_taken,
    set_recording,
    start_sampling,
    stop_sampling,
)
from .records import Record

_POOL_WEIGHT = 4  # The share of like ops counts as this many samples.


class _ThreadCounts:
    """A thread's samples outside ops, and the sampler's counts when they were last added to."""

    def __init__(self) -> None:
        self.held = self.recording = 0
        self.held_at, self.recording_at = samples_held(), samples_recording()


class GilMeter:
    """Serves one recording. The GIL keeps its engines from using it at the same time."""

    def __init__(self) -> None:
        self._threads: dict[ThreadState, _ThreadCounts] = {}
        self._pooled: dict[tuple[str | None, int], list[int]] = {}  # Samples held, and all.
        self._samples, self._nanoseconds = samples_taken(), perf_counter_ns()
        start_sampling()

    def stop(self) -> None:
        stop_sampling()
        self._samples = samples_taken() - self._samples
        self._nanoseconds = perf_counter_ns() - self._nanoseconds

    def enter(self) -> None:
        """Until `leave`, samples count as the cost of recording."""
        set_recording(True)

    def leave(self) -> None:
        set_recording(False)

    def count_outside_ops(self, thread: ThreadState) -> None:
        """This thread has run no op since its last call or the end of its last op."""
        counts = self._threads.get(thread)
        if counts is None:
            counts = self._threads[thread] = _ThreadCounts()
        held, recording = samples_held(), samples_recording()
        counts.held += held - counts.held_at
        counts.recording += recording - counts.recording_at
        counts.held_at, counts.recording_at = held, recording

    def started(self, record: Record, thread: ThreadState) -> None:
        if thread.op is None:
            self.count_outside_ops(thread)
        record.held, record.samples = samples_held(), samples_taken()

    def finished(self, record: Record, thread: ThreadState) -> None:
        """The op must have started on this thread."""
        record.held = samples_held() - record.held
        record.samples = max(samples_taken() - record.samples, record.held)
        record.is_sampled = True
        counts = self._threads.get(thread)
        if counts is not None and thread.op is None:
            counts.held_at = samples_held()

    def pool(self, ops: list[Record]) -> None:
        """Call this after `stop`, and before `held_by`."""
        for op in ops:
            if op.is_sampled and op.samples:
                for name in (op.name, None):
                    sums = self._pooled.setdefault((name, _size_class(op)), [0, 0])
                    sums[0] += op.held
                    sums[1] += op.samples

    def held_by(self, op: Record) -> int:
        """Return nanoseconds, or -1 if no sample fell into this op or one like it."""
        if not op.is_sampled:
            return -1
        size = _size_class(op)
        sums = self._pooled.get((op.name, size)) or self._pooled.get((None, size))
        if sums is None:
            return -1
        share = (op.held + _POOL_WEIGHT * sums[0] / sums[1]) / (op.samples + _POOL_WEIGHT)
        return int(share * (op.ended - op.started))

    def outside_ops(self) -> dict[ThreadState, list[int]]:
        """For each thread, the µs that it held the GIL for the program, and for the recording."""
        times = {}
        if self._samples:
            period = self._nanoseconds / self._samples / 1000
            for thread, counts in list(self._threads.items()):
                times[thread] = [round(counts.held * period), round(counts.recording * period)]
        return times


def _size_class(op: Record) -> int:
    """Ops of under 16 µs are one class, and each further class is four times as long."""
    length, size = (op.ended - op.started) >> 14, 0
    while length > 0:
        length, size = length >> 2, size + 1
    return size
