"""Says in sentences what held the program back."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy
from numpy import asarray

from .analysis import Analysis
from .buffers import with_second_buffer
from .model import HAZARDS
from .program import Array, Program
from .text import duration

_MOST_OF_A_KIND = 3
_WORTH_SAYING = 0.1  # as a share of the time that it belongs to
_SMALL_US = 20.0  # a few times the cost of a push
_MANY_OPS = 100
_LARGE_GAP = 1 / 3
_NOTICEABLE_US = 100_000.0


class Finding(NamedTuple):
    kind: str
    text: str


def find(analysis: Analysis) -> list[Finding]:
    if analysis.program is None:
        return []
    checks = {
        "parallelism": _parallelism,
        "critical_variable": _critical_variables,
        "second_buffer": _second_buffers,
        "waits": _waits,
        "small_ops": _small_ops,
        "off_cpu": _off_cpu,
        "slow_pusher": _slow_pusher,
        "outside": _outside,
        "unexplained": _unexplained,
        "oversubscribed": _oversubscribed,
    }
    return [
        Finding(kind, text)
        for kind, check in checks.items()
        for text in check(analysis, analysis.program)
    ]


def _label(analysis: Analysis, op: int) -> str:
    kind = analysis.kinds[analysis.kind_of[op]]
    return f"'{kind.name}'" + ("" if kind.site is None else f" (pushed at {kind.site})")


def _parallelism(analysis: Analysis, program: Program) -> Iterator[str]:
    if analysis.critical_time:
        yield (
            f"The ops did {duration(analysis.work)} of work in {duration(analysis.wall)}. The "
            f"critical path is {len(analysis.critical_path):,} op(s) and "
            f"{duration(analysis.critical_time)} long, so no number of workers is more than "
            f"{analysis.work / analysis.critical_time:.1f} times as fast as one."
        )


class _Hold(NamedTuple):
    time: float
    hazard: str
    name: str
    holder: int  # of its longest link
    held: int


def _holds(analysis: Analysis) -> list[_Hold]:
    """For each variable and hazard, how long the ops took that it made the path wait for."""
    edges, path = analysis.trace.edges, analysis.critical_path
    totals: defaultdict[int, float] = defaultdict(float)
    longest: dict[int, tuple[float, int, int]] = {}
    for before, link in pairwise(path):
        if link.edge is not None:
            reason = edges.reason[link.edge]
            totals[reason] += before.time
            if reason not in longest or before.time > longest[reason][0]:
                longest[reason] = before.time, before.op, link.op
    reasons = list(edges.reasons)
    holds = []
    for reason, time in totals.items():
        hazard, name = reasons[reason]
        holds.append(_Hold(time, hazard, name, *longest[reason][1:]))
    return sorted(holds, reverse=True)


def _critical_variables(analysis: Analysis, program: Program) -> Iterator[str]:
    for hold in _holds(analysis)[:_MOST_OF_A_KIND]:
        if hold.time > _WORTH_SAYING * analysis.critical_time:
            yield (
                f"'{hold.name}' holds {hold.time / analysis.critical_time:.0%} of the critical "
                f"path, by {HAZARDS[hold.hazard]}: {_label(analysis, hold.held)} has to follow "
                f"{_label(analysis, hold.holder)}."
            )


def _second_buffers(analysis: Analysis, program: Program) -> Iterator[str]:
    workers = max(analysis.workers(), 2)
    for hold in [hold for hold in _holds(analysis) if hold.hazard == "WAR"][:_MOST_OF_A_KIND]:
        changed = program.with_edges(*with_second_buffer(analysis.trace.edges, hold.name))
        saved = analysis.critical_time - changed.critical_path()[0]
        if saved > _WORTH_SAYING * analysis.critical_time:
            sooner = max(program.wall(workers) - changed.wall(workers), 0)
            yield (
                f"{_label(analysis, hold.held)} waits to write '{hold.name}' only because it is "
                f"still being read. A second buffer, used in turns, would take {duration(saved)} "
                f"off the critical path, and about {duration(sooner)} off a run on {workers} "
                "workers. If the write needs the old contents, give the reader a copy instead."
            )


def _waits(analysis: Analysis, program: Program) -> Iterator[str]:
    path = analysis.critical_path
    pushers = analysis.trace.ops.pusher
    held = [
        (before.time, link.op)
        for before, link in pairwise(path)
        if link.edge is None and pushers[link.op] < 0 and pushers[before.op] != link.op
    ]
    if (total := sum(time for time, _ in held)) > _WORTH_SAYING * analysis.critical_time:
        yield (
            f"The program's own waits hold {total / analysis.critical_time:.0%} of the critical "
            f"path: {_label(analysis, max(held)[1])} is pushed only after one. Push first, and "
            "wait later."
        )


def _outside(analysis: Analysis, program: Program) -> Iterator[str]:
    length = (analysis.trace.header or {}).get("length", 0)
    if length - analysis.wall > max(_LARGE_GAP * length, _NOTICEABLE_US):
        yield (
            f"{duration(length - analysis.wall)} of the {duration(length)} that were recorded lie "
            "before the first push or after the last op. The other figures leave that time out, "
            "and no number of workers shortens it."
        )


def _unexplained(analysis: Analysis, program: Program) -> Iterator[str]:
    expected = program.wall(analysis.workers())
    if analysis.wall - expected > max(_LARGE_GAP * analysis.wall, _NOTICEABLE_US):
        yield (
            f"What the trace shows accounts for {duration(expected)} of {duration(analysis.wall)}, "
            "so do not trust its predictions. The ops may have waited for others that were pushed "
            "before it began, for the GIL, or for a busy machine."
        )


def _by_name(analysis: Analysis, chosen: Array) -> Iterator[Array]:
    """The chosen ops, in groups of one name."""
    names = numpy.unique(
        asarray([kind.name for kind in analysis.kinds], object), return_inverse=True
    )[1]
    ops = numpy.flatnonzero(chosen)
    ops = ops[names[analysis.kind_of[ops]].argsort(kind="stable")]
    if len(ops):
        yield from numpy.split(ops, numpy.flatnonzero(numpy.diff(names[analysis.kind_of[ops]])) + 1)


def _small_ops(analysis: Analysis, program: Program) -> Iterator[str]:
    small = analysis.ran & (program.own_time < _SMALL_US)
    count = int(small.sum())
    if count >= _MANY_OPS and count * _SMALL_US > _WORTH_SAYING * analysis.wall:
        most = max(_by_name(analysis, small), key=len)
        yield (
            f"{count:,} ops took under {duration(_SMALL_US)}, too little to be worth a push. "
            f"{len(most):,} of them are {_label(analysis, most[0])}, typically "
            f"{duration(float(numpy.median(program.own_time[most])))}. Give each op more to do."
        )


def _off_cpu(analysis: Analysis, program: Program) -> Iterator[str]:
    cpu, found = asarray(analysis.trace.ops.cpu), []
    for ops in _by_name(analysis, ~numpy.isnan(cpu) & (program.own_time >= _SMALL_US)):
        own = program.own_time[ops]
        idle = float(numpy.maximum(own - cpu[ops], 0).sum())
        if idle > own.sum() / 3 and idle > _WORTH_SAYING * analysis.work:
            found.append((idle, idle / own.sum(), ops[0]))
    for idle, share, op in sorted(found, reverse=True)[:_MOST_OF_A_KIND]:
        yield (
            f"{_label(analysis, op)} spent {share:.0%} of its time ({duration(idle)}) off the CPU, "
            "waiting for the GIL, for I/O or for a core. Python code overlaps only on a "
            "free-threaded build, and I/O is better done in an async op."
        )


def _slow_pusher(analysis: Analysis, program: Program) -> Iterator[str]:
    workers = analysis.workers()
    as_run = analysis.predicted.get(workers) or program.wall(workers)
    gaps = program.gaps_before_pushes()
    saved = min(as_run - program.wall(workers, instant_pushes=True), float(gaps.sum()))
    if saved > 2.5 * _WORTH_SAYING * as_run:
        kind = numpy.bincount(analysis.kind_of, gaps).argmax()
        yield (
            f"The pusher is too slow to feed the workers, which costs about {duration(saved)}. "
            f"Most of its time goes by before it pushes "
            f"{_label(analysis, int((analysis.kind_of == kind).argmax()))}. Move that work into an "
            "op, or push fewer and larger ops."
        )


def _oversubscribed(analysis: Analysis, program: Program) -> Iterator[str]:
    cpus = (analysis.trace.header or {}).get("cpus", 0)
    pairs = {(facts["workers"], facts["blas_threads"]) for facts in analysis.engines()}
    for workers, threads in sorted(pairs):
        if workers * threads > cpus:
            cap = f"blas_threads={max(cpus // workers, 1)}"
            yield (
                f"{workers} workers with {threads} BLAS thread(s) each are more than the {cpus} "
                "CPUs. If the ops call BLAS, as NumPy's matrix products do, use "
                f"Engine({cap if workers <= cpus else f'workers={cpus}, {cap}'})."
            )
