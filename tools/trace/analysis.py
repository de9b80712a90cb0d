"""The figures of a trace."""

from __future__ import annotations

from collections import Counter
from typing import Any, NamedTuple

import numpy
from numpy import asarray, concatenate

from .model import Trace
from .program import Link, Program
from .rows import covered_time, rows_of

WORKER_COUNTS = (1, 2, 4, 8, 16)


class Use(NamedTuple):
    name: str
    busy_us: float
    share: float


class Analysis:
    """Without ops of ours there is no `program`, nor anything that needs one."""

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

        self.program = Program(trace, self.began) if len(ops) else None
        self.critical_time = 0.0
        self.critical_path: list[Link] = []
        self.predicted: dict[int, float] = {}
        if self.program is None:
            busy = covered_time(trace)
            self.work = 0.0 if trace.header else float(busy.sum())
        else:
            busy = numpy.bincount(asarray(ops.track), self.program.own_time)
            self.work = float(busy.sum())
            self.critical_time, self.critical_path = self.program.critical_path()
            self.predicted = {workers: self.program.wall(workers) for workers in WORKER_COUNTS}
        self.uses = [
            Use(name, time, time / self.wall)
            for name, time in zip(trace.track_names, busy.tolist(), strict=False)
            if time and self.wall
        ]

    def engines(self) -> list[dict[str, Any]]:
        """The settings of those that had ops."""
        used = {kind.engine for kind in self.kinds}
        listed = (self.trace.header or {}).get("engines", [])
        return [facts for number, facts in enumerate(listed) if number in used]

    def workers(self) -> int:
        return max([int(facts["workers"]) for facts in self.engines()], default=1)

    def states(self) -> dict[str, int]:
        states: Counter[str] = Counter()
        for kind, count in zip(self.kinds, numpy.bincount(self.kind_of).tolist(), strict=True):
            states[kind.state] += count
        return dict(states)

    def name_of(self, op: int) -> str:
        return self.kinds[self.trace.ops.label[op]].name
