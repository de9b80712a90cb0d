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
    return [awaited for awaited in op.awaiting or () if not awaited.done]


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


def fence_in_cycle(op: OpNode) -> tuple[FenceNode, DeadlockError] | None:
    """A new op joins its pusher's scope. Does it also depend on a fence that covers that scope?"""
    scope = op.scope
    at_risk = []
    while scope is not None:
        for fence in scope.fences:
            if fence.first_edge or any([waiter.ops for waiter in fence.waiters or ()]):  # noqa: C419
                at_risk.append(fence)
        scope = scope.outer
    if at_risk:
        found = upstream(op)
        for fence in at_risk:
            if fence in found and isinstance(fence, FenceNode):
                subject = "a fence for all can never finish, as it covers an op that depends on it"
                return fence, deadlock_error(subject, found, fence)
    return None
