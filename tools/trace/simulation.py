"""Plays a graph forward in time, as the engine would schedule it."""

from __future__ import annotations

from heapq import heappop, heappush
from typing import Any

import numpy

from .model import TraceError


def simulate(
    lengths: Any,
    pools: Any,
    ranks: Any,
    ranked: Any,
    first_edge: Any,
    successors: Any,
    predecessor_counts: Any,
    capacities: list[int],
) -> tuple[float, int, Any]:
    """Returns the time of the end, the last node, and the edge that released each node or -1.

    A node occupies a place in its pool, or none for pool -1. Of those that wait for a place, the
    lowest rank goes first; `ranked` gives the node of a rank. Arguments are memoryviews, which are
    quick to index whether this is compiled or not.
    """
    causes = numpy.full(len(lengths), -1, numpy.longlong)
    cause, blockers = causes.data, predecessor_counts.copy().data
    free = list(capacities)
    queues: list[list[int]] = [[] for _ in free]
    events: list[tuple[float, int]] = []
    fresh = numpy.flatnonzero(predecessor_counts == 0).tolist()
    touched: list[int] = []
    now, last, left = 0.0, -1, len(lengths)
    while True:
        for node in fresh:
            pool = pools[node]
            if pool < 0:
                heappush(events, (now + lengths[node], node))
            else:
                heappush(queues[pool], ranks[node])
                touched.append(pool)
        for pool in touched:
            queue = queues[pool]
            while queue and free[pool]:
                free[pool] -= 1
                rank = heappop(queue)
                node = ranked[rank]
                heappush(events, (now + lengths[node], node))
        if not events:
            break
        fresh, touched = [], []
        now, last = heappop(events)
        left -= 1
        pool = pools[last]
        if pool >= 0:
            free[pool] += 1
            touched.append(pool)
        for edge in range(first_edge[last], first_edge[last + 1]):
            successor = successors[edge]
            blockers[successor] -= 1
            if not blockers[successor]:
                cause[successor] = edge
                fresh.append(successor)
    if left:
        raise TraceError("it is damaged: its ops wait for each other in a cycle")
    return now, last, causes
