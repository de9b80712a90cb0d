"""Finds the ops that an op is stuck behind, and any cycle among them.

Functions need the lock unless they say otherwise.
"""

from __future__ import annotations

from typing import Any

from .epochs import AllFence, Epochs
from .errors import DeadlockError
from .failures import Failure, by_push_order, raised
from .fences import BatchFence, Fence
from .graph import DependencyGraph
from .groups import GroupState
from .lock import raise_if_any
from .node import OpNode
from .scope import Scope
from .waiter import Waiter

# This maps each op that a target needs to the op that it directly holds up.
Needs = dict[OpNode, OpNode | None]

_FIRST_STEPS, _UNLIMITED = 32, 2**62


class Budget:
    """The number of steps that a search may still take. Below zero, the search has given up."""

    def __init__(self, steps: int) -> None:
        self.steps = steps

    def spend(self, steps: int) -> bool:
        self.steps -= steps
        return self.steps >= 0


def upstream(graph: DependencyGraph, target: OpNode) -> Needs:
    """Return every unfinished op that `target` needs.

    An op needs its predecessors and whatever its function is waiting for. A fence also needs the
    ops of the set that it watches.
    """
    return _search_upstream(graph, target, Budget(_UNLIMITED))


def _search_upstream(graph: DependencyGraph, target: OpNode, budget: Budget) -> Needs:
    found: Needs = {target: None}
    fresh = [target]
    widest = -1  # The newest fence for all covers the members of all older such fences.
    while fresh and budget.spend(len(fresh)):
        reached = _with_ancestors(fresh, found, budget)
        fresh = []
        for op in reached:
            if isinstance(op, AllFence) and op.blockers:
                if op.seq < widest:
                    continue
                widest = op.seq
            if isinstance(op, Fence) and not budget.spend(op.cost_of_members()):
                break
            for needed in op.members(graph.newest) if isinstance(op, Fence) else _awaited_by(op):
                if needed not in found:
                    found[needed] = op
                    fresh.append(needed)
    return found


def _awaited_by(op: OpNode) -> list[OpNode]:
    return [awaited for awaited in op.awaited() if not awaited.phase.is_done]


def _with_ancestors(ops: list[OpNode], found: Needs, budget: Budget) -> list[OpNode]:
    # Ops do not list their predecessors, but they count them, and every predecessor is older. So
    # this goes back in push order until it has found that many. The search is short if an op waits
    # for ops that it has just pushed.
    reached = dict.fromkeys(ops)
    missing = 0
    cursor: OpNode | None = ops[0]
    for op in ops:
        missing += op.predecessors
        if cursor is None or op.seq > cursor.seq:
            cursor = op
    while missing and cursor is not None and budget.spend(1):
        edge = cursor.first_edge
        while edge is not None and budget.spend(1):
            if edge.successor in reached:
                missing -= 1
                if cursor not in found:
                    found[cursor] = edge.successor
                    reached[cursor] = None
                    missing += cursor.predecessors
            edge = edge.next
        cursor = cursor.older
    return list(reached)


def is_shown(op: OpNode) -> bool:
    """Whether messages name `op`. They leave out fences and joins, which run no user code."""
    return not (isinstance(op, Fence) or op.spec.kind == "join")


def path_to(found: Needs, start: OpNode) -> list[OpNode]:
    """Return the chain of ops from the target of `found` to `start`."""
    ops = []
    op: OpNode | None = start
    while op is not None:
        if is_shown(op):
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
    """Whether `target` needs one of these ops."""
    return not _upstream_unless_apart(epochs, ops, target).keys().isdisjoint(ops)


def _upstream_unless_apart(epochs: Epochs, sources: list[Any], target: OpNode) -> Needs:
    """Return what `upstream` would, or perhaps nothing if `target` needs none of `sources`.

    The graph may be huge downstream of `sources` or upstream of `target`. The two searches
    therefore take turns with a growing budget, and the cost is that of the smaller search.
    """
    steps = _FIRST_STEPS
    while True:
        budget = Budget(steps)
        if _leads_to(epochs, sources, target, budget):
            return upstream(epochs.graph, target)
        if budget.steps >= 0:
            return {}
        budget = Budget(steps)
        found = _search_upstream(epochs.graph, target, budget)
        if budget.steps >= 0:
            return found
        steps *= 4


def _leads_to(epochs: Epochs, sources: list[Any], target: OpNode, budget: Budget) -> bool:
    """Whether `target` needs one of `sources`, which are ops, scopes, groups or batches.

    This also returns False if the budget runs out.
    """
    fresh, seen = list(sources), set()
    while fresh:
        item = fresh.pop()
        if item is target:
            return True
        if item is None or item in seen:
            continue
        if not budget.spend(1):
            break
        seen.add(item)
        if isinstance(item, OpNode):
            _add_dependants(item, fresh, budget)
            continue
        fences = epochs.fences_of(item) if isinstance(item, Scope) else item.fences()
        if budget.spend(len(fences)):
            fresh.extend(fences)
        if isinstance(item, Scope):
            fresh.append(item.outer)
        elif isinstance(item, GroupState):
            fresh.append(item.outer())
    return False


def _add_dependants(op: OpNode, fresh: list[Any], budget: Budget) -> None:
    fresh.extend((op.scope, op.group, op.batch))
    if op.listeners is not None and budget.spend(len(op.listeners)):
        for listener in op.listeners:
            if isinstance(listener, Waiter):
                fresh.extend(listener.ops)
    edge = op.first_edge
    while edge is not None and budget.spend(1):
        fresh.append(edge.successor)
        edge = edge.next


def fence_in_cycle(
    graph: DependencyGraph, epochs: Epochs, op: OpNode
) -> tuple[Fence, list[OpNode]] | None:
    """Find a fence that the new `op` depends on, and that also waits for `op`.

    Such a cycle can form because an op joins the scope of its pusher, which a fence may already be
    waiting for. Return the fence and the ops that lead from `op` to it, or None.
    """
    found = _upstream_unless_apart(epochs, [op.scope, op.batch], op)
    fences = [one for one in found if isinstance(one, Fence) and _waits_for(one, op)]
    if not fences:
        return None
    fence = min(fences, key=by_push_order)
    return fence, path_to(found, fence)


def _waits_for(fence: Fence, op: OpNode) -> bool:
    if isinstance(fence, AllFence):
        return fence.covers(op)
    return isinstance(fence, BatchFence) and fence.watched_batch is op.batch


def add_cycle_failure(fence: Fence, path: list[OpNode], failures: list[Failure]) -> None:
    """Call this without the lock, since formatting a message runs signal handlers."""
    subject = "a fence for all can never finish, as it covers an op that depends on it"
    failure = raised(fence.spec, deadlock_error(subject, path))
    raise_if_any(failure.interrupt)
    failures.append(failure)
