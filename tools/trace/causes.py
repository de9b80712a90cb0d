"""Works out which predecessor held each op up, and why a skipped op never ran."""

from __future__ import annotations

import numpy
from numpy import asarray

from .costs import Array
from .model import Trace

MOST_CAUSES = 32  # The engine also remembers only this many failures for a variable.
Causes = tuple[int, ...]


def holding_edges(trace: Trace) -> Array:
    """For each op, the edge from the predecessor that ended last.

    The entry is -1 if every predecessor had ended before the op was pushed.
    """
    ops = trace.ops
    source, target = asarray(trace.edges.source), asarray(trace.edges.target)
    ends = numpy.add(ops.start, ops.length)
    # A cancelled op ends at once, but its successors still wait for its predecessors.
    for edge in _in_push_order(target, _states(trace)[target] == "cancelled"):
        ends[target[edge]] = max(ends[target[edge]], ends[source[edge]])

    latest = numpy.full(len(ops), -numpy.inf)
    numpy.maximum.at(latest, target, ends[source])
    holds = (ends[source] == latest[target]) & (ends[source] > asarray(ops.push)[target])
    edges = numpy.full(len(ops), -1)
    numpy.maximum.at(edges, target[holds], numpy.flatnonzero(holds))
    return edges


def skip_causes(trace: Trace) -> dict[int, Causes]:
    """For each skipped op, the failed and cancelled ops that it depends on, earliest first.

    A failure spreads from an op to the next users of what that op wrote. A variable also stays
    failed after a reader or a `no_skip` op has used it, but the trace does not say whether the
    failure was cleared in between. Such an indirect cause is given only if there is no direct one.
    """
    states = _states(trace)
    direct: dict[int, Causes] = dict.fromkeys(numpy.flatnonzero(states == "skipped").tolist(), ())
    if not direct:
        return {}
    origins = set(numpy.flatnonzero((states == "failed") | (states == "cancelled")).tolist())
    indirect: dict[int, Causes] = {}
    met: dict[tuple[int, int], Causes] = {}  # This has the failures that an op found in a variable.
    edges = trace.edges
    follows_writer = [hazard != "WAR" for hazard, _ in edges.reasons]
    for edge in _in_push_order(asarray(edges.target), asarray(edges.source) >= min(origins or [0])):
        source, target, variable = edges.source[edge], edges.target[edge], edges.variable[edge]
        causes: Causes = ()
        if follows_writer[edges.reason[edge]]:
            causes = (
                (source,) if source in origins else direct.get(source) or indirect.get(source, ())
            )
        found = direct if causes else indirect
        if causes := causes or met.get((source, variable), ()):
            met[target, variable] = _merged(met.get((target, variable), ()), causes)
            if target in direct:
                found[target] = _merged(found.get(target, ()), causes)
    return {op: causes or indirect.get(op, ()) for op, causes in direct.items()}


def _states(trace: Trace) -> Array:
    return asarray([kind.state for kind in trace.ops.kinds()], object).take(trace.ops.label)


def _in_push_order(targets: Array, is_wanted: Array) -> list[int]:
    """Sort the wanted edges by their target, so that an op comes after its predecessors."""
    edges = numpy.flatnonzero(is_wanted)
    return list(edges[targets[edges].argsort(kind="stable")].tolist())


def _merged(some: Causes, more: Causes) -> Causes:
    return more if not some or some == more else tuple(sorted({*some, *more})[:MOST_CAUSES])
