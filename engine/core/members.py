"""The scheduler's side of a group. Methods need the lock unless they say otherwise."""

from __future__ import annotations

from contextvars import ContextVar
from typing import TYPE_CHECKING

from .graph import Graph
from .node import FenceNode, OpNode
from .scope import Scope

if TYPE_CHECKING:
    from .failures import Failure
    from .scheduler import Scheduler
    from .seams import Lane

# An op runs in a copy of its pusher's context, so what it pushes joins the same groups.
ENTERED: ContextVar[tuple[Members, ...]] = ContextVar("depengine.groups", default=())


def innermost(scheduler: Scheduler) -> Members | None:
    """Without the lock."""
    for members in reversed(ENTERED.get()):
        if members.scope.scheduler is scheduler and not members.closed:
            return members
    return None


class Members:
    def __init__(self, scheduler: Scheduler, outer: Members | None, loop: Lane | None) -> None:
        self.scope = Scope(scheduler, 0)
        self._graph: Graph = scheduler.graph
        self.nesting: list[Members] = [self] if outer is None else [self, *outer.nesting]
        self.loop: Lane | None = loop or (outer.loop if outer else None)  # for async ops
        # Set if the loop is this group's own: the one that takes its place after the close.
        self.spare_loop: Lane | None = None
        self.ops: dict[OpNode, None] = {}  # that are not done
        self.cancelled = False
        self.closed = False
        self.outside: dict[Failure, None] = {}  # for which a member was skipped
        self.taken: dict[Failure, BaseException] = {}  # its own, that another group has reported

    def admit(self, op: OpNode) -> bool:
        """Returns whether a group of the op has been cancelled."""
        cancelled = False
        for group in self.nesting:
            if not group.closed:
                group.ops[op] = None
                group.scope.admit()
                cancelled = cancelled or group.cancelled
            elif group.spare_loop is not None and op.lane is group.loop:
                op.lane = group.spare_loop  # another thread pushed it as the group closed
        return cancelled

    def retire(self, op: OpNode) -> None:
        """A cancelled member leaves at once, though its predecessors may go on."""
        if op.state == "skipped":
            self.outside.update({cause: None for cause in op.failures if not self.owns(cause)})
        for group in self.nesting:
            if group.ops.pop(op, False) is None and group.scope.retire():
                for fence in group.scope.fences:
                    self._graph.unblock(fence)
                group.scope.fences = []

    def watch(self, fence: FenceNode) -> None:
        if self.ops:
            self.scope.fences.append(fence)
            fence.watched_scope = self.scope
            fence.blockers += 1

    def close_if_empty(self) -> bool:
        self.closed = not self.ops
        return self.closed

    def owns(self, failure: Failure) -> bool:
        return failure.group is not None and self in failure.group.nesting

    def notice_report(self, failure: Failure) -> None:
        """This thread is reporting a member's failure. Without the lock."""
        reporter = innermost(self.scope.scheduler)
        if reporter is not None and self not in reporter.nesting and reporter not in self.nesting:
            self.taken[failure] = failure.exception()
