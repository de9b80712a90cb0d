"""Fences, which are nodes that run nothing and only wait for other ops to finish.

A wait for a variable, a group or all ops is a wait for a fence. Methods need the lock.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from .access import VarNode
from .interfaces import OpSet
from .node import Edge, OpNode
from .spec import new_spec

if TYPE_CHECKING:
    from .failures import Failure


class Fence(OpNode):
    """The base of all fences. If a fence waits for a set of ops, the set is one blocker."""

    def __init__(self, owner: object, name: str = "fence") -> None:
        self.set_up(new_spec(owner, "fence", name))
        self.waits_for_readers = False
        # A later fence may follow this fence in place of the readers of this variable.
        self.stands_for: VarNode | None = None
        # `watched` maps each predecessor to the variables whose failures are read when it finishes.
        # `edges_before` maps it to its edge just before the edge to this fence, for a quick
        # removal.
        self.watched: dict[OpNode, list[VarNode]] = {}
        # This maps each predecessor to its edge before the one to this fence, for a quick removal.
        self.edges_before: dict[OpNode, Edge | None] = {}
        self.found_failures: dict[Failure, None] = {}  # Unlike an op, a fence keeps every failure.

    def watch_set(self) -> bool:
        """Start to wait for the fence's set of ops, and return whether any is unfinished."""
        return False

    def unwatch_set(self) -> None:
        """Stop waiting for the set."""

    def members(self, newest: OpNode | None) -> list[OpNode]:
        """Return the unfinished ops of the set, given the newest op in the graph."""
        return []

    def cost_of_members(self) -> int:
        """Return about how many steps `members` would take."""
        return 0

    def add_failures(self, failures: tuple[Failure, ...]) -> None:
        if failures:
            self.found_failures.update(dict.fromkeys(failures))

    def final_failures(self) -> tuple[Failure, ...]:
        if self.targets is not None:
            self.add_failures(self.targets.input_failures(self))
        return tuple(self.found_failures)


class TargetFence(Fence):
    """Waits for the writers of its targets and, if asked, for their readers."""

    def __init__(self, owner: object, waits_for_readers: bool) -> None:
        Fence.__init__(self, owner)
        self.waits_for_readers = waits_for_readers


class Batch(OpSet):
    """Ops that are linked together under one hold of the lock, as those of a replay are."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.unfinished = 0
        self.failures: dict[Failure, None] = {}
        self.fence: OpNode | None = None  # This is set only while the fence waits.

    def admit(self, op: OpNode) -> bool:
        self.unfinished += 1
        return False

    def remove(self, op: OpNode) -> list[OpNode] | None:
        self.unfinished -= 1
        if op.failures:
            self.failures.update(dict.fromkeys(op.failures))
        return None if self.unfinished else self.fences()

    def fences(self) -> list[OpNode]:
        return [] if self.fence is None else [self.fence]


class BatchFence(Fence):
    """Waits for a batch, and has the failures of all its ops."""

    def __init__(self, owner: object, name: str, batch: Batch) -> None:
        Fence.__init__(self, owner, name)
        self.watched_batch = batch

    def watch_set(self) -> bool:
        self.watched_batch.fence = self
        return self.watched_batch.unfinished > 0

    def unwatch_set(self) -> None:
        self.watched_batch.fence = None

    def members(self, newest: OpNode | None) -> list[OpNode]:
        """Search backwards from the fence, since the batch was linked just before it."""
        batch = self.watched_batch
        ops: list[OpNode] = []
        op = self.older if batch.fence is self else newest
        while op is not None and len(ops) < batch.unfinished:
            if op.batch is batch:
                ops.append(op)
            op = op.older
        ops.reverse()
        return ops

    def cost_of_members(self) -> int:
        return self.watched_batch.unfinished

    def final_failures(self) -> tuple[Failure, ...]:
        return tuple(self.watched_batch.failures)


def ops_up_to(newest: OpNode | None, since: int = 0) -> list[OpNode]:
    """Return the unfinished ops from the seq `since` up to `newest`, oldest first."""
    ops = []
    while newest is not None and newest.seq >= since:
        ops.append(newest)
        newest = newest.older
    ops.reverse()
    return ops
