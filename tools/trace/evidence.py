"""The figures and helpers that the checks for the findings share."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy
from numpy import asarray

from .analysis import Analysis
from .costs import Array
from .program import Program

WORTH_SAYING = 0.1  # A finding needs this share of the run, the path or the work.
SMALL_US = 20.0  # This is a few times the cost of a push.

_MOST_OF_A_KIND = 3
_FEWEST_LATER_CALLS = 2
_TIMES_AS_SLOW = 10
_LEAST_WARM_UP_US = 10_000.0


class Advice(NamedTuple):
    gain: float  # Following the advice could save about this many µs. It orders the findings.
    text: str
    remedy: str | None = None
    ops: Array = numpy.zeros(0, int)


class FirstCall(NamedTuple):
    ops: Array  # These are the first call, and the slow calls that began before it ended.
    typical: float  # This is the median time of the later calls.


class Evidence:
    def __init__(self, analysis: Analysis, program: Program) -> None:
        self.analysis, self.program = analysis, program
        self.names, self.name_of = analysis.names
        # On one worker nothing overlaps, so the question is what would limit two.
        self.workers = max(analysis.workers(), 2)
        self.wall = program.wall(self.workers)
        self.first_calls = list(self._slow_first_calls())
        # A slow first call has a finding of its own, and must not cause others.
        self.is_usual = analysis.ran.copy()
        for call in self.first_calls:
            self.is_usual[call.ops] = False

    def label(self, op: int) -> str:
        kind = self.analysis.kinds[self.analysis.kind_of[op]]
        return f"'{kind.name}'" + ("" if kind.site is None else f" (pushed at {kind.site})")

    def totals(self, values: Array) -> Array:
        """Sum a value of each op by the op's name."""
        return numpy.bincount(self.name_of, values, len(self.names))

    def largest(self, totals: Array, least: float) -> list[int]:
        """Return the indexes of the few largest totals that exceed `least`, largest first."""
        names = numpy.flatnonzero(totals > least)
        return names[(-totals[names]).argsort(kind="stable")][:_MOST_OF_A_KIND].tolist()  # type: ignore[no-any-return]

    def ops_named(self, name: int, chosen: Array) -> Array:
        return numpy.flatnonzero(chosen & (self.name_of == name))

    def _slow_first_calls(self) -> Iterator[FirstCall]:
        busy, ran, trace = self.program.busy, self.analysis.ran, self.analysis.trace
        starts, lengths = asarray(trace.ops.start), asarray(trace.ops.length)
        earliest = numpy.full(len(self.names), numpy.inf)
        numpy.minimum.at(earliest, self.name_of[ran], starts[ran])
        is_first = ran & (starts == earliest[self.name_of])
        is_repeated = self.totals(ran) > _FEWEST_LATER_CALLS
        is_slower = self.totals(is_first * busy) * self.totals(ran) > self.totals(busy)
        least = max(_LEAST_WARM_UP_US, WORTH_SAYING / 2 * self.analysis.wall)
        for name in self.largest(self.totals(is_first * lengths) * is_repeated * is_slower, least):
            ops = self.ops_named(name, ran)
            ops = ops[starts[ops].argsort(kind="stable")]
            first = ops[0]
            is_later = starts[ops] >= starts[first] + lengths[first]
            if is_later.sum() < _FEWEST_LATER_CALLS:
                continue
            typical, high = numpy.quantile(busy[ops[is_later]], [0.5, 0.9])
            # Of the calls that began together, any may be the one that did the work.
            slow = ops[~is_later & (self.program.own_time[ops] > _TIMES_AS_SLOW * high)]
            if len(slow) and slow[0] == first and busy[slow].max() > least:
                yield FirstCall(slow, float(typical))
