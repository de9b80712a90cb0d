"""The scheduler's side of a group. Methods need the lock unless they say otherwise."""

from __future__ import annotations

from contextvars import ContextVar
from typing import TYPE_CHECKING

from .fences import Fence
from .interfaces import OpSet
from .node import OpNode
from .phases import SKIPPED

if TYPE_CHECKING:
    from .failures import Failure

# An op runs in a copy of its pusher's context, so what it pushes joins the same groups.
ENTERED_GROUPS: ContextVar[tuple[GroupState, ...]] = ContextVar("depengine.groups", default=())


def innermost_group(owner: object) -> GroupState | None:
    """The open group of this scheduler that the caller is in. This does not need the lock."""
    for group in reversed(ENTERED_GROUPS.get()):
        if group.owner is owner and not group.closed:
            return group
    return None


class GroupState(OpSet):
    def __init__(self, owner: object, outer: GroupState | None) -> None:
        self.owner = owner
        self.nesting: list[GroupState] = [self] if outer is None else [self, *outer.nesting]
        self.ops: dict[OpNode, None] = {}  # These members are not done.
        self.waiting: list[OpNode] = []  # These fences wait for them.
        self.cancelled = False
        self.closed = False
        self.outside: dict[Failure, None] = {}  # A member was skipped for each of these failures.
        self.taken: dict[Failure, BaseException] = {}  # Another group reported these of its own.

    def admit(self, op: OpNode) -> bool:
        cancelled = False
        for group in self.nesting:
            if not group.closed:
                group.ops[op] = None
                cancelled = cancelled or group.cancelled
        return cancelled

    def remove(self, op: OpNode) -> list[OpNode] | None:
        """A cancelled member leaves at once, though its predecessors may go on."""
        if op.phase is SKIPPED:
            self.outside.update({cause: None for cause in op.failures if not self.owns(cause)})
        unblocked = []
        for group in self.nesting:
            if group.ops.pop(op, False) is None and not group.ops:
                unblocked += group.waiting
                group.waiting = []
        return unblocked

    def fences(self) -> list[OpNode]:
        return [fence for group in self.nesting for fence in group.waiting]

    def close_if_empty(self) -> bool:
        self.closed = not self.ops
        return self.closed

    def owns(self, failure: Failure) -> bool:
        return isinstance(failure.group, GroupState) and self in failure.group.nesting

    def notice_report(self, failure: Failure) -> None:
        """This thread is reporting a member's failure. This does not need the lock."""
        reporter = innermost_group(self.owner)
        if reporter is not None and self not in reporter.nesting and reporter not in self.nesting:
            self.taken[failure] = failure.exception()


def open_group_of(failure: Failure) -> GroupState | None:
    group = failure.group
    return group if isinstance(group, GroupState) and not group.closed else None


class GroupFence(Fence):
    """Waits until a group has no unfinished member."""

    def __init__(self, group: GroupState) -> None:
        Fence.__init__(self, group.owner)
        self._watched_group = group

    def watch_set(self) -> bool:
        if self._watched_group.ops:
            self._watched_group.waiting.append(self)
        return len(self._watched_group.ops) > 0

    def unwatch_set(self) -> None:
        if self in self._watched_group.waiting:
            self._watched_group.waiting.remove(self)

    def members(self, newest: OpNode | None) -> list[OpNode]:
        return list(self._watched_group.ops)
