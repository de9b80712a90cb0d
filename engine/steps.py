"""Works out once what every launch of a captured graph has in common.

Between a graph's first and last write of a variable nothing else can use it, since a launch is
linked under one lock. So the uses in between get their edges here, and the variable is not told.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ..ctx.resources import Resource
from .arrays.claims import Claim
from .arrays.contents import replace_leaves
from .core.errors import captured_error
from .core.node import OpNode, Use, VarNode
from .core.outcome import Outcome

if TYPE_CHECKING:
    from collections.abc import Callable

    from .lanes.routing import Router


class Step:
    """One captured push. Unlike a node it is seen by the collector, so it holds the user's data."""

    def __init__(self, op: OpNode, places: dict[OpNode, int]) -> None:
        self.model = op
        self.fn, self.args, self.context_vars = op.fn, op.args, op.context_vars
        self.targets = op.targets
        self.prop = None if op.job is None else op.job.prop
        self.claims = None if op.claims is None else [_disown(entry) for entry in op.claims]
        self.ordered: Use | None = None
        self.linked: list[Use] = []
        self.after: list[int] = []
        self.through: VarNode | None = None  # any variable of those edges: they all release alike
        self.consumes: list[int] = []
        self.needs_handle = False
        found: list[OpNode] = []
        _replace_ops((self.args, self.targets), lambda handle: found.append(handle._node))
        for node in found:
            if node not in places:
                raise captured_error(node.name)
        self.mentions = [places[node] for node in found if places[node] < places[op]]

    def __dealloc__(self) -> None:
        while self.ordered is not None:  # as in `OpNode.drop_uses`; Cython calls this
            self.ordered = self.ordered.next

    def make(self, router: Router) -> OpNode:
        """Without the lock."""
        model = self.model
        op = OpNode.__new__(OpNode)
        op.set_up(model.scheduler, model.kind, model.name)
        op.fn, op.args, op.context_vars = self.fn, self.args, self.context_vars
        op.code, op.lasti, op.ctx, op.lane = model.code, model.lasti, model.ctx, model.lane
        op.priority, op.is_async, op.no_skip = model.priority, model.is_async, model.no_skip
        op.is_train, op.need_grad = model.is_train, model.need_grad
        op.uses = self.ordered
        for use in self.linked:
            op.add_use(use.var, use.reads, use.writes)
        if self.targets is not None:
            op.targets = self.targets
        if model.bulk is not None:
            op.bulk = model.bulk
        if self.claims is not None:
            op.claims = []
            for entry, holder in self.claims:
                claim = entry if type(entry) is Claim else None
                op.claims.append(entry if claim is None else claim.repeat(holder))
        if self.prop is not None:
            assert op.ctx is not None
            op.lane = None
            router.place(op, op.ctx, self.prop)
        if model.resources:
            op.resources = tuple([Resource(old._request, old._supplies) for old in model.resources])
        return op


def use_this_launch(op: OpNode, ops: list[OpNode], places: dict[OpNode, int]) -> None:
    """Put the handles of `ops` in place of the captured ones."""

    def handle_of(captured: Outcome) -> Any:
        place = places[captured._node]
        return ops[place].outcome if place < len(ops) - 1 else captured  # added after the push

    op.args, op.targets, op.claims = _replace_ops((op.args, op.targets, op.claims), handle_of)


def _replace_ops(value: Any, replacement: Callable[[Outcome], Any]) -> Any:
    def replace(leaf: Any) -> Any:
        is_captured = isinstance(leaf, Outcome) and leaf._node.is_captured
        return replacement(leaf) if is_captured else leaf

    return replace_leaves(value, replace, {})


def _disown(entry: Any) -> tuple[Any, Any]:
    if type(entry) is not Claim:
        return entry, None
    claim = entry
    holder, claim.holder = claim.holder, None
    if claim.twin is not None:
        claim.twin.holder = None
    return claim, holder


def plan(places: dict[OpNode, int]) -> list[Step]:
    last_write: dict[VarNode, int] = {}
    for op, place in places.items():
        last_write.update({use.var: place for use in _uses_of(op) if use.writes})
    steps: list[Step] = []
    writer: dict[VarNode, int] = {}
    readers: dict[VarNode, list[int]] = {}
    for op, place in places.items():
        step, uses = Step(op, places), _uses_of(op)
        after: set[int] = set()
        for use in uses:
            var = use.var
            if var.writer is not None and var.is_result and var.deleted:
                step.consumes.append(places[var.writer])
                continue
            if var in writer and place <= last_write[var]:
                after.update((readers[var] if use.writes else None) or [writer[var]])
                step.through = var
            if var in writer and place < last_write[var]:
                use.is_ordered, use.next, step.ordered = True, step.ordered, use
            else:
                use.next = None
                step.linked.append(use)
        op.uses = None
        for use in uses:
            if use.writes:
                writer[use.var], readers[use.var] = place, []
        for use in uses:
            if writer.get(use.var, place) != place:
                readers[use.var].append(place)
        step.after = sorted(after)
        for earlier in step.mentions:
            steps[earlier].needs_handle = True
        steps.append(step)
    return steps


def _uses_of(op: OpNode) -> list[Use]:
    uses = []
    use: Use | None = op.uses
    while use is not None:
        uses.append(use)
        use = use.next
    return uses
