"""Plays a graph forward in time, as the engine and the GIL would schedule it.

The functions take memoryviews, which are quick to index whether this is compiled or not.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy

from .heap import Heap
from .model import TraceError

# A thread that waits for the GIL takes this long to wake. benchmarks/predictions.py checks it.
_HANDOVER_US = 12.0
# A thread that has waited for the GIL runs slower by this share of its turn, as its core was idle.
_IDLE_PENALTY = 0.1
_SWITCH_INTERVAL_US = 5000.0  # This is Python's default.
_MOST_SWITCHES = 200_000  # A longer run gets a longer interval, which bounds the work.


class Graph(NamedTuple):
    """The nodes and edges to simulate. Each field is a contiguous array of `longlong`."""

    ranks: Any  # Of the nodes that wait for a place, the lowest rank goes first.
    ranked: Any  # This gives the node of a rank.
    first_edge: Any  # Node n has the edges from `first_edge[n]` up to `first_edge[n + 1]`.
    successors: Any
    predecessor_counts: Any


class Simulation:
    """One simulated run of a graph.

    A node takes a place in its pool, holds the GIL for its time in `held`, and then runs without
    the GIL for its time in `free`. `places` gives the number of places in each pool.

    Pool -1 has no limit. Threads get the GIL in the order of asking. A thread keeps it from one
    node to the next, until a node releases it or the switch interval is over.
    """

    def __init__(self, graph: Graph, held: Any, free: Any, pools: Any, places: list[int]) -> None:
        count = len(free)
        self.causes = numpy.full(count, -1, numpy.longlong)  # These edges released the nodes.
        self.last = -1  # This node ended last.
        self.lacked_workers = False  # This says whether a node ever queued for pool 0.
        self._held, self._free, self._pools = held.copy().data, free.data, pools.data
        self._ranks, self._ranked = graph.ranks.data, graph.ranked.data
        self._first_edge, self._successors = graph.first_edge.data, graph.successors.data
        self._blockers, self._cause = graph.predecessor_counts.copy().data, self.causes.data
        self._places: Any = numpy.array(places, numpy.longlong).data
        sizes = numpy.bincount(pools + 1, minlength=len(places) + 1)[1:]
        self._queues = [Heap(size) for size in sizes.tolist()]
        self._touched: Any = numpy.empty(count + 1, numpy.longlong).data  # These are pools.
        self._events = Heap(count)
        self._waiting: Any = numpy.empty(count, numpy.longlong).data  # This is a circular queue.
        self._touches = self._first_waiting = self._waiters = 0
        self._holder = -1
        self._keeper = -1  # This node has just ended, and its thread still has the GIL.
        self._left = count
        self._now = self._turn_end = 0.0
        self._interval = max(_SWITCH_INTERVAL_US, float(held.sum()) / _MOST_SWITCHES)

    def run(self) -> float:
        """Return the time at which the last node ends."""
        for node in range(self._left):
            if not self._blockers[node]:
                self._release(node)
        self._fill_places()
        while self._events.size:
            self._now = self._events.least
            node = self._events.pop()
            if node == self._holder:
                self._end_hold(node)
            else:
                self._finish(node)
        if self._left:
            raise TraceError("it is damaged: its ops wait for each other in a cycle")
        return self._now

    def _release(self, node: int) -> int:
        pool = self._pools[node]
        if pool < 0:
            return self._start(node)
        queue = self._queues[pool]
        queue.push(0.0, self._ranks[node])
        self._touched[self._touches] = pool
        self._touches += 1
        return 0

    def _fill_places(self) -> int:
        for at in range(self._touches):
            pool = self._touched[at]
            queue = self._queues[pool]
            while queue.size and self._places[pool]:
                self._places[pool] -= 1
                self._start(self._ranked[queue.pop()])
            if queue.size and not pool:
                self.lacked_workers = True
        self._touches = 0
        return 0

    def _start(self, node: int) -> int:
        if not self._held[node] > 0:
            return self._events.push(self._now + self._free[node], node)
        if self._holder < 0 and self._keeper < 0:
            self._turn_end = self._now + self._interval
            return self._hold(node, self._now)
        if self._holder < 0 and self._pools[node] == self._pools[self._keeper]:
            return self._hold(node, self._now)
        return self._wait_for_gil(node)

    def _wait_for_gil(self, node: int) -> int:
        self._waiting[(self._first_waiting + self._waiters) % len(self._waiting)] = node
        self._waiters += 1
        return 0

    def _pass_gil(self, delay: float) -> int:
        if self._waiters:
            node = self._waiting[self._first_waiting]
            self._first_waiting = (self._first_waiting + 1) % len(self._waiting)
            self._waiters -= 1
            if self._held[node] < _HANDOVER_US and not self._free[node] > 0:
                delay = 0.0  # The pool leaves short ops to the worker that is running.
            if delay:
                turn = self._held[node] if self._free[node] > 0 else self._interval
                delay += _IDLE_PENALTY * min(turn, self._interval)
            self._turn_end = self._now + delay + self._interval
            self._hold(node, self._now + delay)
        return 0

    def _hold(self, node: int, since: float) -> int:
        time = self._held[node]
        if 0 < self._turn_end - since < time:
            time = self._turn_end - since
        self._held[node] -= time
        self._holder = node
        return self._events.push(since + time, node)

    def _end_hold(self, node: int) -> int:
        self._holder = -1
        if self._held[node] > 0:
            self._wait_for_gil(node)
            return self._pass_gil(_HANDOVER_US if self._waiters > 1 else 0.0)
        if self._free[node] > 0 or self._now >= self._turn_end:
            self._events.push(self._now + self._free[node], node)
            return self._pass_gil(_HANDOVER_US)
        self._keeper = node
        self._finish(node)
        self._keeper = -1
        return self._pass_gil(_HANDOVER_US) if self._holder < 0 else 0

    def _finish(self, node: int) -> int:
        self.last = node
        self._left -= 1
        pool = self._pools[node]
        if pool >= 0:
            self._places[pool] += 1
            self._touched[self._touches] = pool
            self._touches += 1
        for edge in range(self._first_edge[node], self._first_edge[node + 1]):
            successor = self._successors[edge]
            self._blockers[successor] -= 1
            if not self._blockers[successor]:
                self._cause[successor] = edge
                self._release(successor)
        return self._fill_places()


def measure_pieces(
    order: Any, actors: Any, since: Any, until: Any, reached: Any, lengths: Any
) -> None:
    """Fill in the length of the piece before each cut. Cuts may lie inside each other."""
    for at in range(len(order)):
        cut = order[at]
        actor = actors[cut]
        if since[cut] > reached[actor]:
            lengths[cut] = since[cut] - reached[actor]
        if until[cut] > reached[actor]:
            reached[actor] = until[cut]


def sort_edges(sources: Any, places: Any, order: Any) -> None:
    """Fill `order` with the edges, sorted by source. `places` has each source's first index."""
    for edge in range(len(sources)):
        source = sources[edge]
        order[places[source]] = edge
        places[source] += 1


def follow(before: Any, node: int) -> list[int]:
    """Return `node`, `before[node]` and so on, until the chain ends with -1."""
    nodes = []
    while node >= 0:
        nodes.append(node)
        node = before[node]
    return nodes
