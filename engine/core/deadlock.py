"""Finds what an op is stuck behind. Functions need the lock unless they say otherwise."""

from __future__ import annotations

from .epochs import Epochs
from .errors import DeadlockError
from .failures import Failure, raised
from .fences import Fence
from .graph import DependencyGraph
from .lock import raise_if_any
from .node import OpNode
from .waiter import Waiter

# This maps each op that a target needs to the op that it directly holds up.
Needs = dict[OpNode, OpNode | None]


def upstream(graph: DependencyGraph, target: OpNode) -> Needs:
    """Every unfinished op that `target` needs.

    An op needs its predecessors and whatever it is waiting for. A fence also needs its set.
    """
    found: Needs = {target: None}
    fresh = [target]
    while fresh:
        reached = _with_ancestors(fresh, found)
        fresh = []
        for op in reached:
            for needed in op.members(graph.newest) if isinstance(op, Fence) else _awaited_by(op):
                if needed not in found:
                    found[needed] = op
                    fresh.append(needed)
    return found


def _awaited_by(op: OpNode) -> list[OpNode]:
    return [awaited for awaited in op.awaited() if not awaited.phase.is_done]


def _with_ancestors(ops: list[OpNode], found: Needs) -> list[OpNode]:
    # Ops do not list their predecessors, but they count them, and all are older. So go back in
    # push order until the counts are used up, which is not far if an op waits for its children.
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


def path_to(found: Needs, start: OpNode) -> list[OpNode]:
    """The ops that lead from the target of `found` to `start`, without fences."""
    ops = []
    op: OpNode | None = start
    while op is not None:
        if not isinstance(op, Fence):
            ops.append(op)
        op = found[op]
    ops.reverse()
    return ops


def deadlock_error(subject: str, path: list[OpNode]) -> DeadlockError:
    """This does not need the lock."""
    names = [op.spec.label() for op in path]
    if len(names) > 12:
        names[6:-5] = [f"{len(names) - 11} more ops"]
    return DeadlockError(f"{subject}: it needs " + ", which needs ".join(names))


def could_hold_up(epochs: Epochs, ops: list[OpNode], target: OpNode) -> bool:
    """Whether anything at all needs these ops. This quick test spares most waits the search."""
    for op in ops:
        in_groups = [] if op.group is None else op.group.fences()
        for needed in [op, *_fences_over(epochs, op), *in_groups]:
            if needed is target or _holds_up_an_op(needed):
                return True
    return False


def _holds_up_an_op(op: OpNode) -> bool:
    for listener in op.listeners or ():
        if isinstance(listener, Waiter) and listener.ops:
            return True
    return op.first_edge is not None


def _fences_over(epochs: Epochs, op: OpNode) -> list[OpNode]:
    return epochs.fences_over(op.scope) + ([] if op.batch is None else op.batch.fences())


def fence_in_cycle(
    graph: DependencyGraph, epochs: Epochs, op: OpNode
) -> tuple[Fence, list[OpNode]] | None:
    """A new op joins its pusher's scope. Find a fence over that scope on which it also depends.

    Return the fence, and the ops that lead from `op` to it.
    """
    at_risk = [fence for fence in _fences_over(epochs, op) if _holds_up_an_op(fence)]
    if at_risk:
        found = upstream(graph, op)
        for fence in at_risk:
            if fence in found and isinstance(fence, Fence):
                return fence, path_to(found, fence)
    return None


def add_cycle_failure(fence: Fence, path: list[OpNode], failures: list[Failure]) -> None:
    """Call this without the lock, since formatting a message runs signal handlers."""
    subject = "a fence for all can never finish, as it covers an op that depends on it"
    failure = raised(fence.spec, deadlock_error(subject, path))
    raise_if_any(failure.interrupt)
    failures.append(failure)
