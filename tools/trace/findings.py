"""Says in sentences what held the program back, with the greatest limit first."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy
from numpy import asarray

from . import remedies
from .analysis import Analysis
from .costs import Array
from .dependencies import Dependencies
from .evidence import SMALL_US, WORTH_SAYING, Advice, Evidence
from .text import duration
from .variables import LAUNCH, PART

_MANY_OPS = 100
_LARGE_GAP = 1 / 3
_NOTICEABLE_US = 100_000.0
_BUSY = 0.8
_LEAST_BLAS_US = 100.0  # An op that used the CPU for less made no BLAS call worth several threads.
_F2PY_NAME = re.compile(r"function \w+")


class Finding(NamedTuple):
    kind: str
    text: str
    remedy: str | None  # This is the code that the text suggests.
    names: list[str]  # These are the names of the ops that the finding is about.
    ops: list[int]  # These are the ids of those ops.


_found: WeakKeyDictionary[Analysis, list[Finding]] = WeakKeyDictionary()


def find(analysis: Analysis) -> list[Finding]:
    """Return the findings. They are cached, because the summary and the report both ask."""
    if analysis not in _found:
        _found[analysis] = _find(analysis)
    return _found[analysis]


def _find(analysis: Analysis) -> list[Finding]:
    if analysis.program is None:
        return []
    evidence = Evidence(analysis, analysis.program)
    dependencies = Dependencies(evidence)
    checks = {  # This order decides between equal gains.
        "first_call": _first_calls(evidence),
        "small_ops": _small_ops(evidence),
        "second_buffer": dependencies.second_buffers(),
        "critical_variable": dependencies.critical_variables(),
        "waits": dependencies.waits(),
        "parallelism": _parallelism(evidence),
        "gil": _gil(evidence),
        "off_cpu": _off_cpu(evidence),
        "slow_pusher": _slow_pusher(evidence),
        "outside": _outside(evidence),
        "unexplained": _unexplained(evidence),
        "oversubscribed": _oversubscribed(evidence),
    }
    found = [(kind, advice) for kind, check in checks.items() for advice in check]
    findings = []
    for kind, (_, text, remedy, ops) in sorted(found, key=lambda pair: -pair[1].gain):
        used = numpy.flatnonzero(numpy.bincount(evidence.name_of[ops])).tolist()
        names = [evidence.names[name] for name in used]
        findings.append(Finding(kind, text, remedy, names, ops.tolist()))
    return findings


def _parallelism(evidence: Evidence) -> Iterator[Advice]:
    analysis, program, workers = evidence.analysis, evidence.program, evidence.analysis.workers()
    if not analysis.critical_time:
        return
    text = (
        f"The ops did {duration(analysis.work)} of work in {duration(analysis.wall)}. The "
        f"critical path is {len(analysis.path.ops):,} op(s) and {duration(analysis.critical_time)} "
        "long, so no number of workers is more than "
        f"{analysis.work / analysis.critical_time:.1f} times as fast as one."
    )
    held = float(program.costs.gil.sum())
    if held > (1 + WORTH_SAYING) * analysis.critical_time:
        text += f" The GIL lowers that to {analysis.work / held:.1f}."
    now, doubled = program.wall(workers), program.wall(2 * workers)
    if analysis.worker_share < _BUSY or now - doubled <= WORTH_SAYING * now:
        yield Advice(0, text, None, analysis.path.ops)
        return
    cpus = (analysis.trace.header or {}).get("cpus", 0)
    lacks_cores = 0 < cpus < 2 * workers
    text = (
        f"The {workers} worker(s) were busy for {analysis.worker_share:.0%} of the run, so more "
        f"cores would help: {2 * workers} workers would take about {duration(doubled)} in place "
        f"of {duration(now)}"
        + (f", but this machine has {cpus} CPU(s). " if lacks_cores else ". ")
        + text
    )
    remedy = remedies.more_workers(2 * workers, lacks_cores)
    yield Advice(now - doubled, text, remedy, analysis.path.ops)


def _first_calls(evidence: Evidence) -> Iterator[Advice]:
    for ops, typical in evidence.first_calls:
        first = float(evidence.program.own_time[ops].max())
        text = (
            f"The first call of {evidence.label(ops[0])} took {duration(first)}, and later ones "
            f"typically {duration(typical)}. That is a cost of starting, such as a JIT compiler's, "
            "which no number of workers shortens. Call it once beforehand. With numba, "
            "cache=True also keeps the compiled code for the next run."
        )
        yield Advice(
            first - typical, text, remedies.warm_up(evidence.analysis.name_of(ops[0])), ops
        )


def _gil(evidence: Evidence) -> Iterator[Advice]:
    analysis, program, workers = evidence.analysis, evidence.program, evidence.workers
    chosen = evidence.is_usual & (program.busy >= SMALL_US)
    held, busy = evidence.totals(program.costs.gil * chosen), evidence.totals(program.busy * chosen)
    total = float(held.sum())
    if total <= WORTH_SAYING * evidence.wall:
        return
    gain = min(evidence.wall - program.wall(workers, has_gil=False), total * (1 - 1 / workers))
    if gain <= WORTH_SAYING * evidence.wall and total <= _LARGE_GAP * analysis.work:
        return
    names = evidence.largest(held, min(WORTH_SAYING * total, held.max() / 2))
    groups = [evidence.ops_named(name, chosen) for name in names]
    holders = ", ".join(
        f"{evidence.label(ops[0])} for {held[name] / busy[name]:.0%} of its time"
        for name, ops in zip(names, groups, strict=True)
    )
    cost = (
        f"That costs about {duration(gain)} of a run on {workers} workers."
        if gain > WORTH_SAYING * evidence.wall
        else f"That costs little on {workers} workers now, but no run can be shorter."
    )
    text = f"Ops hold the GIL for {duration(total)}, and only one can at a time: {holders}. {cost} "
    main = evidence.names[names[0]]
    if _is_known_to_be_c(evidence, main):
        remedy = None
        text += (
            f"'{main}' is written in C and does not release the GIL, so numba cannot help. Use a "
            "function that does release it, as most of NumPy's own operations do."
        )
    else:
        remedy = remedies.without_gil(main)
        text += (
            "If the time goes into loops in Python, compile the function with numba. If it goes "
            "into a C function that keeps the GIL, such as one from scipy.linalg.blas, use NumPy's "
            "own operations instead, as in c -= a @ b."
        )
    yield Advice(max(gain, 0), text, remedy, numpy.sort(numpy.concatenate(groups)))


def _is_known_to_be_c(evidence: Evidence, op_name: str) -> bool:
    """A trace does not give a function's language, but two kinds of C function leave a sign.

    A built-in function or method writes its `self`, which is no instance of a Python class. An f2py
    wrapper, such as those in scipy.linalg.blas, has a name like "function dgemm".
    """
    written = (evidence.analysis.trace.header or {}).get("written", {})
    is_built_in = written.get(f"{op_name}(self)") in ("module", "object", "generator")
    return is_built_in or _F2PY_NAME.fullmatch(op_name) is not None


def _outside(evidence: Evidence) -> Iterator[Advice]:
    analysis = evidence.analysis
    length = (analysis.trace.header or {}).get("length", 0)
    if length - analysis.wall > max(_LARGE_GAP * length, _NOTICEABLE_US):
        # The other findings are about the ops' part of the run, so they come first.
        yield Advice(
            0,
            f"{duration(length - analysis.wall)} of the {duration(length)} that were recorded lie "
            "before the first push or after the last op. The other figures leave that time out, "
            "and no number of workers shortens it.",
        )


def _unexplained(evidence: Evidence) -> Iterator[Advice]:
    analysis, program = evidence.analysis, evidence.program
    expected = program.wall(analysis.workers()) + program.costs.recording
    if analysis.wall - expected > max(_LARGE_GAP * analysis.wall, _NOTICEABLE_US):
        yield Advice(
            0,
            f"What the trace shows accounts for {duration(expected)} of {duration(analysis.wall)}, "
            "so do not trust its predictions. The ops may have waited for others that were pushed "
            "before it began, for the GIL, or for a busy machine.",
        )


def _small_ops(evidence: Evidence) -> Iterator[Advice]:
    analysis, program = evidence.analysis, evidence.program
    # Two kinds of op do not count: a compiled graph's step, which is not pushed, and the op that
    # combines a reduction's private array, whose real work is in the op named "... (part)".
    known = set(evidence.names)
    is_combining = asarray([name + PART in known for name in evidence.names])[evidence.name_of]
    small = analysis.ran & (program.busy < SMALL_US) & ~program.costs.is_step & ~is_combining
    count = int(small.sum())
    if count < _MANY_OPS or count * SMALL_US <= WORTH_SAYING * analysis.wall:
        return
    most = evidence.ops_named(int(evidence.totals(small).argmax()), small)
    text = (
        f"{count:,} ops took under {duration(SMALL_US)}, too little to be worth a push. "
        f"{len(most):,} of them are {evidence.label(most[0])}, typically "
        f"{duration(float(numpy.median(program.busy[most])))}. Give each op more to do, or "
        "compile the calls that repeat, which is fastest with numba or C functions."
    )
    # These ops are the cause of a slow pusher, so at equal costs this finding comes first.
    pushing = min(float(program.gaps_before_pushes()[small].sum()), 5 * SMALL_US * count)
    gain = pushing + float(program.busy[small].sum()) + program.costs.dispatch * count
    yield Advice(gain, text, remedies.compiled_graph(), numpy.flatnonzero(small))


def _time_off_cpu(evidence: Evidence, chosen: Array) -> Array:
    """Return how long each chosen op neither ran, nor held the GIL, nor waited for the GIL."""
    program, cpu = evidence.program, asarray(evidence.analysis.trace.ops.cpu)
    return numpy.where(chosen, program.busy - numpy.maximum(cpu, program.costs.gil), 0).clip(0)


def _off_cpu(evidence: Evidence) -> Iterator[Advice]:
    analysis, program = evidence.analysis, evidence.program
    cpu = asarray(analysis.trace.ops.cpu)
    chosen = evidence.is_usual & ~numpy.isnan(cpu) & (program.busy >= SMALL_US)
    idle = evidence.totals(_time_off_cpu(evidence, chosen))
    own = evidence.totals(program.busy * chosen)
    knows_gil = program.costs.is_measured or program.costs.is_free_threaded
    for name in evidence.largest(idle * (idle > own / 3), WORTH_SAYING * analysis.work):
        ops = evidence.ops_named(name, chosen)
        text = (
            f"{evidence.label(ops[0])} spent {idle[name] / own[name]:.0%} of its time "
            f"({duration(idle[name])}) off the CPU, waiting {'' if knows_gil else 'for the GIL, '}"
            "for I/O, for a lock or for a core. If it only computes, the machine was short of "
            "cores. If it does I/O, an async op can await that without taking a worker."
        )
        # Async ops still take their time, so they gain only where ops queue for a worker.
        gain = min(idle[name] / analysis.workers(), analysis.wall - analysis.critical_time)
        yield Advice(gain, text, remedies.async_op(evidence.names[name]), ops)


def _slow_pusher(evidence: Evidence) -> Iterator[Advice]:
    analysis, program, workers = evidence.analysis, evidence.program, evidence.analysis.workers()
    as_run, gaps = program.wall(workers), program.gaps_before_pushes()
    least = 2.5 * WORTH_SAYING * as_run
    if gaps.sum() <= least:
        return
    saved = min(as_run - program.wall(workers, instant_pushes=True), float(gaps.sum()))
    if saved > least:
        ops = numpy.flatnonzero(analysis.kind_of == numpy.bincount(analysis.kind_of, gaps).argmax())
        text = (
            "The thread that pushes is too slow to feed the workers, which costs about "
            f"{duration(saved)}. "
            f"Most of its time goes by before it pushes {evidence.label(ops[0])}. "
        )
        if gaps[ops].mean() < 5 * SMALL_US:
            text += "That is the cost of pushing, so push fewer and larger ops, or a graph."
            yield Advice(saved, text, remedies.compiled_graph(), ops)
        else:
            name = analysis.name_of(ops[0])
            remedy = None if name == LAUNCH else remedies.prepare_in_op(name)
            yield Advice(saved, f"{text}Move that work into an op.", remedy, ops)


def _ops_lacked_a_core(evidence: Evidence) -> bool:
    """Say whether ops that compute were off the CPU for a tenth of all work."""
    computes = asarray(evidence.analysis.trace.ops.cpu) >= _LEAST_BLAS_US
    lost = _time_off_cpu(evidence, evidence.is_usual & computes).sum()
    return bool(lost > WORTH_SAYING * evidence.analysis.work)


def _oversubscribed(evidence: Evidence) -> Iterator[Advice]:
    analysis = evidence.analysis
    cpus = (analysis.trace.header or {}).get("cpus", 0)
    pairs = {(facts["workers"], facts["blas_threads"]) for facts in analysis.engines()}
    for workers, threads in sorted(pairs):
        # By default both numbers equal the CPUs, which does no harm unless the ops call BLAS.
        if workers * threads > cpus > 0 and (workers > cpus or _ops_lacked_a_core(evidence)):
            cap = f"blas_threads={max(cpus // workers, 1)}"
            text = (
                f"{workers} workers with {threads} BLAS thread(s) each are more than the {cpus} "
                "CPUs. If the ops call BLAS, as NumPy's matrix products do, use "
                f"Engine({cap if workers <= cpus else f'workers={cpus}, {cap}'})."
            )
            yield Advice(0, text, remedies.engine_with(f"workers={min(workers, cpus)}, {cap}"))
