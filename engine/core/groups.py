"""The scheduler's side of a group. Methods need the lock unless they say otherwise."""

from __future__ import annotations

from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

from .failures import by_push_order
from .fences import Fence
from .interfaces import OpSet
from .node import OpNode
from .phases import SKIPPED

if TYPE_CHECKING:
    from .failures import Failure

# This is a linked list of the entered groups: either (), or a pair of the innermost group and the
# rest. Entering a group therefore copies nothing. An op runs in a copy of its pusher's context, so
# the ops that it pushes join the same groups.
ENTERED_GROUPS: ContextVar[tuple[Any, ...]] = ContextVar("depengine.groups", default=())


def innermost_group(owner: object) -> GroupState | None:
    """Return the caller's innermost open group of this scheduler. This does not need the lock."""
    entered = ENTERED_GROUPS.get()
    while entered:
        group: GroupState = entered[0]
        if group.owner is owner and not group.closed:
            return group
        entered = entered[1]
    return None


def leave_group(group: GroupState) -> None:
    """Take a group out of the caller's context. This does not need the lock."""
    entered, later = ENTERED_GROUPS.get(), []
    while entered and entered[0] is not group:
        later.append(entered[0])
        entered = entered[1]
    if entered:
        entered = entered[1]
        for other in reversed(later):
            entered = other, entered
        ENTERED_GROUPS.set(entered)


class GroupState(OpSet):
    """A group is *busy* while it, or a group inside it, has an op that is not done.

    Only a change between idle and busy is passed to the outer group, so an op does not pay for
    each level of nesting.
    """

    def __init__(self, owner: object, outer: GroupState | None) -> None:
        self.owner = owner
        # Python frees nested tuples without recursion, so a deep nest cannot overflow the C stack.
        self._outer: tuple[GroupState | None] = (None,) if outer is None else (outer,)
        self.depth: int = 0 if outer is None else outer.depth + 1
        self.ops: dict[OpNode, None] = {}  # These members are not done, and are in no inner group.
        self.busy_inner: dict[GroupState, None] = {}
        self.waiting: dict[OpNode, None] = {}  # These fences wait until the group is idle.
        self.closed = False
        self.cancelled_before = 0  # The members with a lower seq have been cancelled.
        # This is the set of groups that are open and cancelled. All the groups under one outermost
        # group share it.
        self.cancelled: dict[GroupState, None] = {} if outer is None else outer.cancelled
        self.unreported: dict[Failure, None] = {}  # This includes those of inner groups.
        # These failures from outside the group made it skip a member.
        self.outside: dict[Failure, None] = {}
        # These failures are the group's own, but a wait in an unrelated group reported them.
        self.taken: dict[Failure, BaseException] = {}

    def outer(self) -> GroupState | None:
        return self._outer[0]

    def is_busy(self) -> bool:
        return len(self.ops) + len(self.busy_inner) > 0

    def admit(self, op: OpNode) -> bool:
        group, was_busy = self, self.is_busy()
        self.ops[op] = None
        while not was_busy and (outer := group.outer()) is not None:
            was_busy = outer.is_busy()
            outer.busy_inner[group] = None
            group = outer
        return len(self.cancelled) > 0 and self._is_cancelled()

    def _is_cancelled(self) -> bool:
        group: GroupState | None = self
        while group is not None and group not in self.cancelled:
            group = group.outer()
        return group is not None

    def remove(self, op: OpNode) -> list[OpNode] | None:
        """Remove a member that is done. A cancelled op is done before its predecessors are."""
        if op.phase is SKIPPED:
            self.outside.update({cause: None for cause in op.failures if not self.owns(cause)})
        if self.ops.pop(op, False) is not None:
            return None
        group = self
        unblocked: list[OpNode] = []
        while not group.is_busy():
            unblocked += group.waiting
            group.waiting.clear()
            if (outer := group.outer()) is None:
                break
            del outer.busy_inner[group]
            group = outer
        return unblocked

    def fences(self) -> list[OpNode]:
        return list(self.waiting)

    def members(self, since: int = 0) -> list[OpNode]:
        """Return the members that are not done, with those of inner groups, from seq `since` on."""
        ops, groups = [], [self]
        for group in groups:  # The list grows during the loop.
            groups += group.busy_inner
            for op in reversed(group.ops):
                if op.seq < since:
                    break
                ops.append(op)
        ops.sort(key=by_push_order)
        return ops

    def close_if_empty(self) -> bool:
        if not self.is_busy():
            self.close()
        return self.closed

    def close(self) -> tuple[Failure, ...]:
        """Close the group, and return the failures to report. `Lock.read` may call this."""
        self.closed = True
        self.cancelled.pop(self, None)
        return tuple(self.unreported)

    def contains(self, group: GroupState | None) -> bool:
        """Whether `group` is this one, or is inside it. This does not need the lock."""
        while group is not None and group.depth > self.depth:
            group = group.outer()
        return group is self

    def owns(self, failure: Failure) -> bool:
        return self.contains(failure.group)

    def add_unreported(self, failure: Failure) -> None:
        group: GroupState | None = self
        while group is not None:
            group.unreported[failure] = None
            group = group.outer()

    def remove_unreported(self, failure: Failure) -> None:
        group: GroupState | None = self
        while group is not None:
            del group.unreported[failure]
            group = group.outer()

    def notice_report(self, failure: Failure) -> None:
        """Keep a member's failure if an unrelated group is reporting it, so both can raise it.

        This does not need the lock.
        """
        reporter = innermost_group(self.owner)
        if reporter is not None and not (self.contains(reporter) or reporter.contains(self)):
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
        if self._watched_group.is_busy():
            self._watched_group.waiting[self] = None
        return self._watched_group.is_busy()

    def unwatch_set(self) -> None:
        self._watched_group.waiting.pop(self, None)

    def members(self, newest: OpNode | None) -> list[OpNode]:
        return self._watched_group.members()

    def cost_of_members(self) -> int:
        return len(self._watched_group.ops) + len(self._watched_group.busy_inner)
