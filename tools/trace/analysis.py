"""Computes a trace's figures: wall time, work, critical path, predictions and each track's use."""

from __future__ import annotations

from collections import Counter
from functools import cached_property
from typing import Any, NamedTuple

import numpy
from numpy import asarray, concatenate

from .costs import Array
from .model import Numbering, Trace
from .program import Path, Program
from .rows import covered_time, rows_of

WORKER_COUNTS = (1, 2, 4, 8, 16)
_MOST_IDLE_WORKERS = 1024


class Use(NamedTuple):
    name: str
    busy_us: float
    share: float


class Analysis:
    """The figures of one trace.

    If the trace has no depengine ops, `program` is None and the path and predictions are empty.
    """

    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        ops, spans = trace.ops, trace.spans
        self.kinds = ops.kinds()
        self.kind_of = asarray(ops.label)
        self.ran = asarray([kind.ran for kind in self.kinds], bool)[self.kind_of]

        everything = (ops, spans, trace.wait_slices)
        starts = concatenate([ops.push, *[slices.start for slices in everything]])
        ends = concatenate([numpy.add(slices.start, slices.length) for slices in everything])
        self.began = float(starts.min()) if len(starts) else 0.0
        self.wall = float(ends.max()) - self.began if len(ends) else 0.0
        self.rows = rows_of(trace)

        self.program = Program(trace, self.began, self.workers()) if len(ops) else None
        self.path = Path(0.0, numpy.zeros(0, int), numpy.zeros(0), numpy.zeros(0, int))
        self.worker_time = self.worker_share = 0.0  # These say how busy the workers were.
        idle: list[Use] = []
        self.predicted: dict[int, float] = {}
        if self.program is None:
            busy = covered_time(trace)
            self.work = 0.0 if trace.header else float(busy.sum())
        else:
            busy = numpy.bincount(asarray(ops.track), self.program.busy)
            self.work = float(busy.sum())
            self.path = self.program.critical_path()
            self.predicted = {workers: self.program.wall(workers) for workers in WORKER_COUNTS}
            on_worker = asarray([k.ran and k.lane == "worker" for k in self.kinds])[self.kind_of]
            self.worker_time = float(self.program.busy[on_worker].sum())
            if self.wall:
                self.worker_share = min(self.worker_time / self.wall / self.workers(), 1.0)
            idle = self._idle_workers(asarray(ops.track)[on_worker])
        self.critical_time = self.path.length
        self.uses = [
            Use(name, time, time / self.wall)
            for name, time in zip(trace.track_names, busy.tolist(), strict=False)
            if time and self.wall
        ] + idle

    @cached_property
    def names(self) -> tuple[list[str], Array]:
        """The ops' distinct names, and for each op the index of its name in that list."""
        names = Numbering()
        of_kind = asarray([names[kind.name] for kind in self.kinds], int)
        return list(names), of_kind[self.kind_of]

    def _idle_workers(self, tracks: Array) -> list[Use]:
        """Workers start on demand, so those that never ran an op have no track in the file."""
        seen = int(numpy.count_nonzero(numpy.bincount(tracks)))
        numbers = range(seen + 1, min(self.workers(), seen + _MOST_IDLE_WORKERS) + 1)
        is_threaded = any(facts.get("mode") == "threaded" for facts in self.engines())
        return [Use(f"idle worker {number}", 0.0, 0.0) for number in numbers if is_threaded]

    def engines(self) -> list[dict[str, Any]]:
        """Return the settings of each engine that has ops in the trace."""
        used = {kind.engine for kind in self.kinds}
        listed = (self.trace.header or {}).get("engines", [])
        return [facts for number, facts in enumerate(listed) if number in used]

    def workers(self) -> int:
        return max([1, *(int(facts["workers"]) for facts in self.engines())])

    def states(self) -> dict[str, int]:
        states: Counter[str] = Counter()
        for kind, count in zip(self.kinds, numpy.bincount(self.kind_of).tolist(), strict=True):
            states[kind.state] += count
        return dict(states)

    def name_of(self, op: int) -> str:
        return self.kinds[self.trace.ops.label[op]].name
