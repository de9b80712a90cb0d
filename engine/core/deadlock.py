"""Finds what an op is stuck behind. Every function needs the engine's lock."""

from __future__ import annotations

from .errors import DeadlockError
from .node import FenceNode, OpNode, label


def upstream(target: OpNode) -> dict[OpNode, OpNode | None]:
    """Every unfinished op that `target` needs, each with the op that it directly holds up.

    An op needs its predecessors and whatever it is waiting for; a fence needs its scope, if any.
    """
    found: dict[OpNode, OpNode | None] = {target: None}
    fresh = [target]
    while fresh:
        reached = _with_ancestors(fresh, found)
        fresh = []
        for op in reached:
            for needed in _needs_besides_edges(op):
                if needed not in found:
                    found[needed] = op
                    fresh.append(needed)
    return found


def _with_ancestors(ops: list[OpNode], found: dict[OpNode, OpNode | None]) -> list[OpNode]:
    # Ops do not list their predecessors, but they count them, and all are older. So go back in
    # push order until the counts are used up: not far, for an op that waits for its children.
    reached = dict.fromkeys(ops)
    missing = 0
    cursor: OpNode | None = ops[0]
    for op in ops:
        missing += op.predecessors
        if cursor is None or op.seq > cursor.seq:
            cursor = op
    while missing and cursor is not None:
        edge = cursor.first_edge
        while edge is not None:
            if edge.successor in reached:
                missing -= 1
                if cursor not in found:
                    found[cursor] = edge.successor
                    reached[cursor] = None
                    missing += cursor.predecessors
            edge = edge.next
        cursor = cursor.older
    return list(reached)


def _needs_besides_edges(op: OpNode) -> list[OpNode]:
    if isinstance(op, FenceNode) and op.for_all:
        ops = op.scheduler.graph.ops()
        return [other for other in ops if other.scope is not None and other.epoch < op.epoch]
    if isinstance(op, FenceNode) and op.group is not None:
        return list(op.group.ops)
    if isinstance(op, FenceNode) and op.members:
        return launched_by(op)
    return [awaited for awaited in op.awaiting or () if not awaited.done]


def launched_by(launch: FenceNode) -> list[OpNode]:
    return [op for op in launch.scheduler.graph.ops() if op.replay is launch]


def chain(found: dict[OpNode, OpNode | None], start: OpNode) -> list[OpNode]:
    """The path in an `upstream` result from its target to `start`, without fences."""
    ops = []
    op: OpNode | None = start
    while op is not None:
        if op.kind != "fence":
            ops.append(op)
        op = found[op]
    ops.reverse()
    return ops


def deadlock_error(subject: str, found: dict[OpNode, OpNode | None], op: OpNode) -> DeadlockError:
    names = [label(link.name, link.code, link.lasti) for link in chain(found, op)]
    if len(names) > 12:
        names[6:-5] = [f"{len(names) - 11} more ops"]
    return DeadlockError(f"{subject}: it needs " + ", which needs ".join(names))


def could_hold_up(ops: list[OpNode], target: OpNode) -> bool:
    """A quick test that spares most waits the search: does anything at all need these ops?"""
    for op in ops:
        fences = _fences_over(op)
        for group in () if op.group is None else op.group.nesting:
            fences += group.scope.fences
        for needed in [op, *fences]:
            if needed is target or _holds_up_an_op(needed):
                return True
    return False


def _holds_up_an_op(op: OpNode) -> bool:
    return op.first_edge is not None or any([waiter.ops for waiter in op.waiters or ()])  # noqa: C419


def _fences_over(op: OpNode) -> list[OpNode]:
    fences: list[OpNode] = [] if op.replay is None else [op.replay]
    scope = op.scope
    while scope is not None:
        fences += scope.fences
        scope = scope.outer
    return fences


def fence_in_cycle(op: OpNode) -> tuple[FenceNode, DeadlockError] | None:
    """A new op joins its pusher's scope. Does it also depend on a fence that covers that scope?"""
    at_risk = [fence for fence in _fences_over(op) if _holds_up_an_op(fence)]
    if at_risk:
        found = upstream(op)
        for fence in at_risk:
            if fence in found and isinstance(fence, FenceNode):
                subject = "a fence for all can never finish, as it covers an op that depends on it"
                return fence, deadlock_error(subject, found, fence)
    return None
