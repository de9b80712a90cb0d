"""Fits a read into push order after the fact. Every method needs the lock.

An op that is given an Op reads the arrays in its result, which are known only once the producer has
run. If the producer returns an array that already existed, other ops may have been pushed meanwhile
to write that array. The read then belongs between two of those writes.
"""

from __future__ import annotations

from typing import Any

from ..core.graph import DependencyGraph
from ..core.node import OpNode
from .claims import Claim
from .index import Index
from .region_set import Region, claims_of_op
from .table import Entry


class WriteLog:
    """Lists all pending writers of each region, whereas a variable knows only the last.

    The log is filled on demand, so a program without such reads pays nothing.
    """

    def __init__(self, graph: DependencyGraph) -> None:
        self._graph = graph
        self._index = Index()
        self._entries: list[Entry] = []
        self._writers: dict[Region, list[OpNode]] = {}
        self._ops: list[OpNode] = []  # These ops have been logged, in push order.

    def order(self, consumer: OpNode, claim: Claim, producer: OpNode) -> None:
        """Put `consumer` between the nearest writers of each region that overlaps `claim`."""
        self._catch_up()
        found: list[Any] = []
        self._index.search(claim, found)
        for region in found:
            writers = self._writers[region]
            place = _count_before(writers, consumer.seq)
            if place:
                writer = writers[place - 1]
                if writer.seq > producer.seq and not writer.phase.is_retired:
                    self._graph.order(writer, consumer)
            for later in range(place, len(writers)):
                writer = writers[later]
                if writer is not consumer and writer.blockers:
                    self._graph.order(consumer, writer)
                    break

    def clear(self) -> None:
        for entry in self._entries:
            self._index.remove(entry)
        self._entries, self._writers, self._ops = [], {}, []

    def _catch_up(self) -> None:
        if len(self._ops) > 2 * self._graph.size:  # Most of them have retired.
            self.clear()
        known = -1
        if self._ops:
            op = self._ops[-1]
            known = op.seq
        newer = []
        cursor = self._graph.newest
        while cursor is not None and cursor.seq > known:
            newer.append(cursor)
            cursor = cursor.older
        for op in reversed(newer):
            self._ops.append(op)
            for claim in claims_of_op(op):
                if claim.mode.writes and claim.region is not None:
                    if claim.region not in self._writers:
                        self._entries.append(self._index.add(claim.region))
                    self._writers.setdefault(claim.region, []).append(op)


def _count_before(ops: list[OpNode], seq: int) -> int:
    """Count the ops that precede `seq` in push order.

    `bisect` would need a key function, which may not run under the lock.
    """
    low, high = 0, len(ops)
    while low < high:
        middle = (low + high) >> 1
        op = ops[middle]
        if op.seq < seq:
            low = middle + 1
        else:
            high = middle
    return low
