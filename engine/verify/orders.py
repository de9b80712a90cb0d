"""The orders in which ops are run. As in shuffle mode, ops run only while somebody waits.

A uniformly random order seldom lets one op overtake a long chain, and seldom leaves an op pending
through a long wait. So when a wait begins, the pending ops are ranked by a depth-first search:

====== ==========================================================================================
seed 1 the newest op first, with only its ancestors before it
seed 2 only what the wait needs, oldest first
seed 3 only what the wait needs, newest first
even   what the wait needs, in a random depth-first order
odd    any ready op, at random
====== ==========================================================================================
"""

from __future__ import annotations

import heapq
from random import Random
from typing import TYPE_CHECKING

from ..core.deadlock import upstream
from ..executors.shuffle import RandomQueue, ShuffleExecutor

if TYPE_CHECKING:
    from ..core.graph import DependencyGraph
    from ..core.node import OpNode
    from ..core.scheduler import Scheduler
    from ..core.thread_state import ThreadState
    from ..core.waiter import Waiter

_NEWEST, _OLDEST_NEEDED, _NEWEST_NEEDED = 1, 2, 3
# A search is paid for with credit that ops earn, so that many waits do not take quadratic time.
_FIRST_CREDIT, _CREDIT_PER_OP = 200_000, 16


class _Last(Random):
    """Makes a compiled graph always run the step that became ready last."""

    def random(self) -> float:
        return 1 - 2**-40


class RankedQueue(RandomQueue):
    """Hands out the ready ops in the order that the seed stands for. Its methods need the lock."""

    def __init__(self, seed: int, random: Random) -> None:
        super().__init__(random)
        self._seed, self._source = seed, random
        self.heap: list[tuple[float, int, OpNode]] = []
        self._ranks: dict[int, int] = {}  # The keys are places in push order.
        self._credit = _FIRST_CREDIT

    def add(self, op: OpNode) -> None:
        self._credit += _CREDIT_PER_OP
        heapq.heappush(self.heap, (self._rank(op), op.seq, op))

    def take(self) -> OpNode | None:
        while self.heap:
            op = heapq.heappop(self.heap)[2]
            if op.phase.is_queued:
                return op
        return None

    def _rank(self, op: OpNode) -> float:
        if op.seq in self._ranks:
            return self._ranks.pop(op.seq)
        if self._seed in (_NEWEST, _NEWEST_NEEDED):
            return -op.seq
        return 2**40 + op.seq if self._seed == _OLDEST_NEEDED else -self._source.random()

    def plan(self, graph: DependencyGraph, target: OpNode) -> None:
        """Rank the pending ops for a wait on `target`."""
        if graph.size > self._credit or (self._seed > _NEWEST_NEEDED and self._seed % 2):
            return
        self._credit -= graph.size
        ops = graph.ops()
        if self._seed == _OLDEST_NEEDED:
            ops.reverse()
        elif self._seed > _NEWEST_NEEDED:
            ops.sort(key=lambda op: self._source.random())
        predecessors: dict[OpNode, list[OpNode]] = {}
        for op in ops:
            for successor in op.successors():
                predecessors.setdefault(successor, []).append(op)
        stack = [op for op in ops if op.spec.is_op]  # The search takes them from the end.
        if self._seed != _NEWEST:
            stack.sort(key=upstream(graph, target).__contains__)
        self._ranks = {}
        while stack:
            if stack[-1] in predecessors:
                stack += predecessors.pop(stack[-1])
            elif (op := stack.pop()).spec.is_counted:
                self._ranks.setdefault(op.seq, len(self._ranks))
        self.heap = sorted([(self._rank(op), seq, op) for _, seq, op in self.heap])


class OrderedExecutor(ShuffleExecutor):
    def __init__(self, scheduler: Scheduler, seed: int) -> None:
        random = _Last() if seed == _NEWEST else Random(seed)
        self._queue = RankedQueue(seed, random)
        self._planned_for = -1
        super().__init__(scheduler, seed, random, self._queue)

    def run_for(self, waiter: Waiter, thread: ThreadState) -> bool:
        target = waiter.target
        if target is not None and not waiter.ops and target.seq != self._planned_for:
            self._planned_for = target.seq
            self.scheduler.lock.read(self._queue.plan, self.scheduler.graph, target)
        return super().run_for(waiter, thread)

    def has_ready(self) -> bool:
        return bool(self._queue.heap)

    def stop(self) -> None:
        self.scheduler.lock.read(self._queue.heap.clear)

    def explain(self, error: BaseException) -> None:
        """Omit the note of shuffle mode, whose seed would not repeat this order."""
