"""The traced program as a graph, to be run again under other conditions.

An *actor* is an op, or a thread that pushes. Each push and wait cuts its actor's time, and every
*piece* is a node, which follows the piece before it. An op's first piece follows its predecessors
and the piece that pushed it. The piece after a wait follows what was waited for. Time spent
waiting, or running other ops inline, belongs to no piece. Actor n's last piece is node n.
"""

from __future__ import annotations

import copy
from bisect import bisect_right
from typing import Any, NamedTuple

import numpy
from numpy import asarray, concatenate

from .model import Numbering, Trace
from .simulation import simulate

Array = numpy.typing.NDArray[Any]
_INDEX = numpy.longlong


class Link(NamedTuple):
    """An op on the critical path."""

    op: int
    time: float
    edge: int | None  # of the trace, that it waited behind; None for a push or a wait


class Program:
    def __init__(self, trace: Trace, began: float) -> None:
        self._trace = trace
        self._count = count = len(trace.ops)
        self._starts = asarray(trace.ops.start)
        self._ends = self._starts + asarray(trace.ops.length)
        self._kinds = trace.ops.kinds()
        self._cut_into_pieces(began)
        self.own_time = numpy.bincount(self._actors, self._lengths)[:count]
        self._is_op = self._actors < count
        self._assign_pools()
        self._connect(asarray(trace.edges.source), asarray(trace.edges.target))

    def wall(self, workers: int, instant_pushes: bool = False) -> float:
        lengths = self._lengths * self._is_op if instant_pushes else self._lengths
        return self._run(lengths, self._pools, [workers, *self._capacities])[0]

    def critical_path(self) -> tuple[float, list[Link]]:
        lengths = self._lengths * self._is_op
        total, node, causes = self._run(lengths, numpy.full_like(self._pools, -1), [])
        edges = numpy.append(self._edge_order, -1)[causes]
        before, edge_of = numpy.append(self._sources, -1)[edges].data, edges.data
        actors, times = self._actors.data, lengths.data
        links: list[Link] = []
        while node >= 0:
            if actors[node] < self._count:
                time = links.pop().time if links and links[-1].op == actors[node] else 0.0
                edge = edge_of[node] if 0 <= edge_of[node] < self._data_edges else None
                links.append(Link(actors[node], time + times[node], edge))
            node = before[node]
        return total, links[::-1]

    def with_edges(self, sources: Array, targets: Array) -> Program:
        """The same program, had its ops these dependencies."""
        other = copy.copy(self)
        other._connect(sources, targets)
        return other

    def gaps_before_pushes(self) -> Array:
        """For each op, how long its thread spent on its own since its previous push or wait."""
        return numpy.where(self._is_op, 0, self._lengths)[self._pushed_by]

    def _run(self, lengths: Array, pools: Array, capacities: list[int]) -> tuple[float, int, Any]:
        return simulate(
            lengths.data,
            pools.data,
            self._ranks.data,
            self._ranked.data,
            self._first_edge.data,
            self._successors.data,
            self._predecessor_counts,
            capacities,
        )

    def _cut_into_pieces(self, began: float) -> None:
        trace, count = self._trace, self._count
        pushes = asarray(trace.ops.push)
        waits = asarray([wait[:3] for wait in trace.waits]).reshape(-1, 3)
        inline, hosts = self._inline_runs()
        cut_by = concatenate([trace.ops.pusher, waits[:, 2], hosts]).astype(_INDEX)
        cut_from = concatenate([pushes, waits[:, 0], self._starts[inline]])
        cut_to = concatenate([pushes, waits[:, 1], self._ends[inline]])

        threads = numpy.unique(cut_by[cut_by < 0])
        cut_by = numpy.where(cut_by < 0, count + threads.searchsorted(cut_by), cut_by)
        actors = count + len(threads)
        span_ends = numpy.full(len(trace.tracks), began)
        spans = trace.spans
        numpy.maximum.at(span_ends, asarray(spans.track), numpy.add(spans.start, spans.length))
        ends = concatenate([self._ends, span_ends[-1 - threads]])
        limits = concatenate([self._ends, numpy.full(len(threads), numpy.inf)])
        reached = concatenate([self._starts, numpy.full(len(threads), began)])

        # Cut n ends the piece that is node `actors + n`.
        order = numpy.lexsort((cut_from, cut_by))
        lengths = numpy.zeros(len(order))
        since = numpy.minimum(cut_from, limits[cut_by])
        _measure(order.data, cut_by.data, since.data, cut_to.data, reached.data, lengths.data)
        self._lengths = concatenate([numpy.maximum(ends - reached, 0), lengths])
        self._actors = concatenate([numpy.arange(actors, dtype=_INDEX), cut_by])

        owners, pieces = cut_by[order], actors + order
        is_last = numpy.append(owners[1:] != owners[:-1], True)
        following = numpy.empty_like(pieces)
        following[order] = numpy.where(is_last, owners, numpy.roll(pieces, -1))
        is_first = numpy.roll(is_last, 1)
        self._first_piece = numpy.arange(actors)
        self._first_piece[owners[is_first]] = pieces[is_first]
        self._pushed_by = actors + numpy.arange(count)
        awaited, awaiting = self._awaited()
        self._fixed_edges = (
            concatenate([actors + numpy.arange(len(order)), self._pushed_by, awaited]),
            concatenate([following, self._first_piece[:count], following[count + awaiting]]),
        )

    def _inline_runs(self) -> tuple[Array, Array]:
        """The ops that ran on a pusher's thread, each with the actor that it interrupted."""
        ops = self._trace.ops
        pushers, tracks = asarray(ops.pusher), asarray(ops.track)
        inline = numpy.flatnonzero(numpy.isin(-1 - tracks, numpy.unique(pushers[pushers < 0])))
        return inline, -1 - tracks[inline]  # those inside an op are inside one of its waits

    def _awaited(self) -> tuple[Array, Array]:
        """Ops, each with the number of a wait that it held up."""
        ends = self._ends.tolist() if self._trace.waits else []
        engines = asarray([kind.engine for kind in self._kinds])[asarray(self._trace.ops.label)]
        by_end: dict[int, tuple[list[int], list[float]]] = {}
        covered: dict[tuple[int, int], int] = {}
        ops: list[int] = []
        numbers: list[int] = []
        for number, wait in sorted(enumerate(self._trace.waits), key=lambda pair: pair[1].end):
            if wait.actor >= 0 and ends[wait.actor] < wait.end:
                continue  # an async op that had completed
            if wait.awaited is not None:
                found = [op for op in wait.awaited if ends[op] <= wait.end]
            else:
                if wait.engine not in by_end:
                    own = numpy.flatnonzero(engines == wait.engine)
                    own = own[self._ends[own].argsort()]
                    by_end[wait.engine] = own.tolist(), self._ends[own].tolist()
                ordered, times = by_end[wait.engine]
                done = bisect_right(times, wait.end)
                found = ordered[covered.get((wait.actor, wait.engine), 0) : done]
                covered[wait.actor, wait.engine] = done
            ops += found
            numbers += [number] * len(found)
        return asarray(ops, _INDEX), asarray(numbers, _INDEX)

    def _assign_pools(self) -> None:
        """Pool 0 is the workers. Each other lane keeps the width that it was seen to have."""
        ops = self._trace.ops
        lanes = Numbering(worker=0)
        of_kind = [
            -1 if kind.lane in ("async", "trio") or not kind.ran else lanes[kind.lane]
            for kind in self._kinds
        ]
        pools = asarray(of_kind, _INDEX)[asarray(ops.label)]
        tracks = asarray(ops.track)
        self._capacities = [len(set(tracks[pools == n].tolist())) for n in range(1, len(lanes))]
        op_of = numpy.minimum(self._actors, self._count - 1)
        self._pools = numpy.where(self._is_op, pools[op_of], -1)
        self._ranked = numpy.lexsort((op_of, ~asarray(ops.priority)[op_of])).astype(_INDEX)
        self._ranks = self._ranked.argsort().astype(_INDEX)

    def _connect(self, sources: Array, targets: Array) -> None:
        nodes, self._data_edges = len(self._lengths), len(sources)
        self._sources = concatenate([sources, self._fixed_edges[0]])
        targets = concatenate([self._first_piece[targets], self._fixed_edges[1]])
        self._edge_order = self._sources.argsort(kind="stable")
        self._successors = targets[self._edge_order].astype(_INDEX, copy=False)
        counts = numpy.bincount(self._sources, minlength=nodes)
        self._first_edge = concatenate([[0], counts.cumsum()]).astype(_INDEX)
        self._predecessor_counts = numpy.bincount(targets, minlength=nodes).astype(_INDEX)


def _measure(order: Any, actors: Any, since: Any, until: Any, reached: Any, lengths: Any) -> None:
    """Fill in the length of the piece before each cut. Cuts may lie inside each other."""
    for cut in order:
        actor = actors[cut]
        if since[cut] > reached[actor]:
            lengths[cut] = since[cut] - reached[actor]
        if until[cut] > reached[actor]:
            reached[actor] = until[cut]
