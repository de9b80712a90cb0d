"""The traced program as a graph, to be run again under other conditions.

An *actor* is an op, or a thread that pushes. An actor's pushes and waits cut its time into
*pieces*, and the pieces are the graph's nodes. Each piece follows the actor's previous piece. An
op's first piece follows the op's predecessors and the piece that pushed the op. The piece after a
wait follows the ops that were waited for.

Time spent waiting, or running other ops inline, belongs to no piece. The last piece of actor n is
node n.
"""

from __future__ import annotations

import copy
from bisect import bisect_right
from typing import NamedTuple

import numpy
from numpy import asarray, concatenate

from .costs import Array, Costs
from .model import Numbering, Trace
from .simulation import Graph, Simulation, follow, measure_pieces, sort_edges
from .variables import ROOM

_INDEX = numpy.longlong


class Path(NamedTuple):
    """The critical path. Each array has an entry for each op on the path, in order."""

    length: float
    ops: Array
    times: Array
    edges: Array  # The op waited behind this edge of the trace. -1 means a push or a wait instead.


class Program:
    def __init__(self, trace: Trace, began: float, workers: int) -> None:
        self._trace = trace
        self._count = count = len(trace.ops)
        self._starts = asarray(trace.ops.start)
        self._ends = self._starts + asarray(trace.ops.length)
        self._kinds = trace.ops.kinds()
        self._ran = asarray([kind.ran for kind in self._kinds], bool)[asarray(trace.ops.label)]
        self._cut_into_pieces(began)
        self.own_time = numpy.bincount(self._actors, self._lengths)[:count]
        self._is_op = self._actors < count
        self._op_of = numpy.minimum(self._actors, count - 1)
        self.costs = Costs(trace, self.own_time, workers)
        self._split_pieces()
        self._assign_pools()

        # A reduction may have more private arrays on more workers, so waits for one are left out.
        edges = trace.edges
        is_real = asarray([name != ROOM for _, name in edges.reasons], bool)
        self.real_edges = numpy.flatnonzero(is_real[asarray(edges.reason)])
        self._connect(
            asarray(edges.source)[self.real_edges], asarray(edges.target)[self.real_edges]
        )

    def wall(self, workers: int, instant_pushes: bool = False, has_gil: bool = True) -> float:
        """Predict the time of a run without a trace."""
        key = instant_pushes, has_gil
        known = self._walls.setdefault(key, {})
        workers = min(workers, self._count)
        if workers not in known:
            workers = min(workers, self._enough.get(key, workers))
        if workers not in known:
            held, free = self._held, self._free
            if instant_pushes:
                held, free = held * self._is_op, free * self._is_op
            if not has_gil:
                held, free = numpy.zeros_like(held), held + free
            run = Simulation(self._graph, held, free, self._pools, [workers, *self._capacities])
            known[workers] = run.run()
            # No run is shorter than its time with the GIL, however many workers it has.
            if not run.lacked_workers or known[workers] < 1.02 * held.sum():
                self._enough[key] = workers
        return known[workers]

    def critical_path(self) -> Path:
        lengths, pools = self._work, numpy.full_like(self._pools, -1)
        run = Simulation(self._graph, numpy.zeros_like(lengths), lengths, pools, [])
        total = run.run()
        edges = numpy.append(self._edge_order, -1)[run.causes]
        nodes = asarray(follow(numpy.append(self._sources, -1)[edges].data, run.last), _INDEX)[::-1]
        nodes = nodes[self._is_op[nodes] & self._ran[self._op_of[nodes]]]
        ops = self._actors[nodes]
        is_first = numpy.diff(ops, prepend=-1) != 0
        times = numpy.bincount(is_first.cumsum() - 1, lengths[nodes])
        edges = edges[nodes[is_first]]
        edges[edges >= len(self.real_edges)] = -1
        return Path(total, ops[is_first], times, numpy.append(self.real_edges, -1)[edges])

    def with_edges(self, sources: Array, targets: Array) -> Program:
        """Return a copy of the program in which the ops have these dependencies instead."""
        other = copy.copy(self)
        other.real_edges = self.real_edges[:0]
        other._connect(sources, targets)
        return other

    def gaps_before_pushes(self) -> Array:
        """For each op, how long its thread worked since its previous push or wait."""
        return numpy.where(self._is_op, 0, self._held + self._free)[self._pushed_by]

    def _split_pieces(self) -> None:
        count, lengths = self._count, self._lengths
        held, free = numpy.zeros_like(lengths), lengths.copy()
        nodes = numpy.flatnonzero(~self._is_op)
        nodes = nodes[self._actors[nodes].argsort(kind="stable")]
        bounds = self._actors[nodes].searchsorted(count + numpy.arange(1, len(self._threads)))
        for thread, own in zip(self._threads.tolist(), numpy.split(nodes, bounds), strict=False):
            ends = self._piece_ends[own]
            held[own], free[own] = self.costs.of_thread(-1 - thread, lengths[own], ends)

        self.busy, serial = self.costs.of_ops()  # `busy` leaves out the waits for the GIL.
        nodes = numpy.flatnonzero(self._is_op)
        ops = self._actors[nodes]
        shares = lengths[nodes] / numpy.where(self.own_time > 0, self.own_time, 1)[ops]
        self._work = numpy.zeros_like(lengths)
        self._work[nodes] = self.busy[ops] * shares
        held[nodes], free[nodes] = serial[ops] * shares, (self.busy - serial)[ops] * shares
        dispatch = self.costs.dispatch * self.costs.is_dispatched
        overlaps = (serial == 0) & self.costs.is_free_threaded
        held[:count] += dispatch * ~overlaps
        free[:count] += dispatch * overlaps
        self._held, self._free = held, free

    def _cut_into_pieces(self, began: float) -> None:
        trace, count = self._trace, self._count
        pushes = asarray(trace.ops.push)
        waits = asarray([wait[:3] for wait in trace.waits]).reshape(-1, 3)
        inline, hosts = self._inline_runs()
        cut_by = concatenate([trace.ops.pusher, waits[:, 2], hosts]).astype(_INDEX)
        cut_from = concatenate([pushes, waits[:, 0], self._starts[inline]])
        cut_to = concatenate([pushes, waits[:, 1], self._ends[inline]])

        threads = self._threads = -numpy.flatnonzero(numpy.bincount(-cut_by[cut_by < 0]))[::-1]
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
        measure_pieces(
            order.astype(_INDEX).data,
            cut_by.astype(_INDEX).data,
            since.data,
            cut_to.data,
            reached.data,
            lengths.data,
        )
        self._piece_ends = concatenate([ends, since])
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
        """Return the ops that ran on a thread that pushes, and the actor that each interrupted."""
        ops = self._trace.ops
        pushers, tracks = asarray(ops.pusher), asarray(ops.track)
        inline = numpy.flatnonzero(numpy.isin(-1 - tracks, pushers[pushers < 0]))
        # An op that ran inside another op needs no cut, since it lies inside that op's wait.
        return inline, -1 - tracks[inline]

    def _awaited(self) -> tuple[Array, Array]:
        """Return two columns, which pair an op with the number of a wait that waited for it."""
        ends = self._ends.data
        engines = asarray([kind.engine for kind in self._kinds])[asarray(self._trace.ops.label)]
        by_end: dict[int, tuple[list[int], list[float]]] = {}
        covered: dict[tuple[int, int], int] = {}
        ops: list[int] = []
        numbers: list[int] = []
        for number, wait in sorted(enumerate(self._trace.waits), key=lambda pair: pair[1].end):
            if wait.actor >= 0 and ends[wait.actor] < wait.end:
                continue  # This is an async op that had completed.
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
        """Put the workers in pool 0. Any other lane gets a pool with a place for each track."""
        ops = self._trace.ops
        lanes = Numbering(worker=0)
        of_kind = [
            -1 if kind.lane in ("async", "trio") or not kind.ran else lanes[kind.lane]
            for kind in self._kinds
        ]
        pools = asarray(of_kind, _INDEX)[asarray(ops.label)]
        others, tracks = pools > 0, len(self._trace.tracks)
        seen = numpy.unique(pools[others] * tracks + asarray(ops.track)[others]) // tracks
        self._capacities: list[int] = numpy.bincount(seen, minlength=len(lanes))[1:].tolist()
        op_of = self._op_of
        self._pools = numpy.where(self._is_op, pools[op_of], -1)
        self._ranked = numpy.lexsort((op_of, ~asarray(ops.priority)[op_of])).astype(_INDEX)
        self._ranks = numpy.empty_like(self._ranked)
        self._ranks[self._ranked] = numpy.arange(len(op_of))

    def _connect(self, sources: Array, targets: Array) -> None:
        nodes = len(self._lengths)
        self._sources = concatenate([sources, self._fixed_edges[0]], dtype=_INDEX)
        targets = concatenate([self._first_piece[targets], self._fixed_edges[1]], dtype=_INDEX)
        first_edge = numpy.zeros(nodes + 1, _INDEX)
        first_edge[1:] = numpy.bincount(self._sources, minlength=nodes).cumsum()
        self._edge_order = numpy.empty_like(self._sources)
        sort_edges(self._sources.data, first_edge.copy().data, self._edge_order.data)
        blockers = numpy.bincount(targets, minlength=nodes).astype(_INDEX)
        successors = targets[self._edge_order]
        self._graph = Graph(self._ranks, self._ranked, first_edge, successors, blockers)
        # For each set of conditions, these cache the predicted times, and the number of workers
        # beyond which the time no longer changes.
        self._walls: dict[tuple[bool, bool], dict[int, float]] = {}
        self._enough: dict[tuple[bool, bool], int] = {}
