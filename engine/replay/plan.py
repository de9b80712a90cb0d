"""Works out once what every replay of a captured graph has in common.

A replay is linked under one hold of the lock, so no other op can use a variable between the
replay's first and last writes of it. The edges of the uses between those writes are therefore the
same in every replay, and are worked out here. Such a use is marked as *ordered*. It never enters
its variable's history, and all replays share one record of it.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ...ctx.resources import Resource
from ..arrays.claims import Claim
from ..arrays.contents import is_container, leaves_of, replace_leaves
from ..arrays.region_set import claims_of_op
from ..arrays.regions import Regions, consumed_by
from ..core.access import History, Use, VarNode
from ..core.errors import captured_error
from ..core.node import BulkSlot, OpNode, Outcome, new_node
from ..executors.op_context import StreamJob
from ..params import Param, with_values
from ..push import Pusher
from ..runtime.cpython import copy_of_context

if TYPE_CHECKING:
    from collections.abc import Callable

    from ..params import Number


class Step:
    """One captured push. It holds the user's data, since the collector cannot see into a node."""

    def __init__(self, op: OpNode, places: dict[OpNode, int]) -> None:
        self.model = op
        call = op.call
        self.fn: Any = None if call is None else call.fn
        self.args: tuple[Any, ...] = () if call is None else call.args
        self.context_vars: Any = None if call is None else call.context_vars
        self.has_params = Param in map(type, self.args)
        self.kept = tuple(op.kept or ())
        self.prop = op.job.prop if isinstance(op.job, StreamJob) else None
        self.claims = [(claim, _take_holder(claim)) for claim in claims_of_op(op)]
        consumed = consumed_by(op)
        self.consumed = tuple([handle for handle, _ in consumed])
        self.consumed_modes = tuple([mode for _, mode in consumed])
        self.ordered: Use | None = None
        self.linked: tuple[Use, ...] = ()
        # This is the variable of any edge in `after`. They all release the op at the same time.
        self.through: VarNode | None = None
        self.needs_handle = False
        # These four hold the indices of earlier steps.
        self.after: tuple[int, ...] = ()
        self.reads_results: tuple[int, ...] = ()
        # The Ops of these steps are among the arguments.
        self.given = _steps_in(self.args, op, places)
        self.mentions = self.given + _steps_in(self.kept, op, places)

    def __dealloc__(self) -> None:
        """Cython calls this. Freeing a long chain at once would overflow the C stack."""
        while self.ordered is not None:
            self.ordered = self.ordered.next

    def uses(self) -> list[Use]:
        """Return the step's uses of variables, except those for the results of other steps."""
        uses, use = list(self.linked), self.ordered
        while use is not None:
            uses.append(use)
            use = use.next
        return uses

    def make(
        self,
        pusher: Pusher,
        earlier: list[OpNode],
        places: dict[OpNode, int],
        values: dict[str, Number],
    ) -> OpNode:
        """Make this step's op for one replay, without the lock."""
        model, args, kept, consumed = self.model, self.args, self.kept, self.consumed
        if self.has_params:
            args = with_values(args, values)
        if self.mentions:
            args, kept, consumed = _with_handles_of(earlier, places, (args, kept, consumed))
        op = new_node(model.spec)
        if self.context_vars is not None:
            op.set_call(self.fn, args, copy_of_context(self.context_vars))
        op.share_uses(self.ordered)
        for use in self.linked:
            op.add_use(use.var, use.mode)
        for target in kept:
            op.keep(target)
        self.add_claims(pusher._regions, op)
        for index in range(len(consumed)):
            pusher._regions.consume_again(op, consumed[index], self.consumed_modes[index])
        if model.bulk is not None:
            op.join_bulk(BulkSlot(model.bulk.join))
        op.route(model.executor, None)
        if self.prop is not None and op.spec.ctx is not None:
            pusher._router.place(op, op.spec.ctx, self.prop)
        if model.run is not None:
            op.run_state().resources = self.new_resources()
        return op

    def add_claims(self, regions: Regions, op: OpNode) -> None:
        for claim, holder in self.claims:
            regions.add_claim(op, claim.repeat(holder), claim.argument, claim.mode)

    def new_resources(self) -> tuple[Resource, ...]:
        captured = self.model.run_state().resources
        return tuple([Resource(old._request, old._pool) for old in captured])


def _steps_in(values: tuple[Any, ...], op: OpNode, places: dict[OpNode, int]) -> tuple[int, ...]:
    """Return the indices of the steps before `op` whose Ops are in `values`, at any depth."""
    found = []
    for value in values:
        for part in leaves_of(value, False) if is_container(value) else (value,):
            if type(part) is Param and part is not value:
                raise part.misuse_error()
            if isinstance(part, Outcome) and part._node.phase.is_captured:
                if part._node not in places:
                    raise captured_error(part._node.spec.name)
                found.append(places[part._node])
    return tuple([place for place in found if place < places[op]])


def _with_handles_of(ops: list[OpNode], places: dict[OpNode, int], value: Any) -> Any:
    """Put the handles of this replay's ops in place of the captured handles."""

    def handle_of(captured: Outcome) -> Any:
        place = places[captured._node]
        # A later op's handle can only have been put into a container after the push.
        return ops[place].outcome if place < len(ops) else captured

    return replace_ops(value, handle_of)


def replace_ops(value: Any, replacement: Callable[[Outcome], Any]) -> Any:
    def replace(leaf: Any) -> Any:
        is_captured = isinstance(leaf, Outcome) and leaf._node.phase.is_captured
        return replacement(leaf) if is_captured else leaf

    return replace_leaves(value, replace, {})


def _take_holder(claim: Claim) -> object:
    holder, claim.holder = claim.holder, None
    if claim.twin is not None:
        claim.twin.holder = None
    return holder


def plan(places: dict[OpNode, int]) -> list[Step]:
    last_write: dict[VarNode, int] = {}
    for op, place in places.items():
        last_write.update({use.var: place for use in op.all_uses() if use.mode.writes})
    steps: list[Step] = []
    histories = {var: History() for var in last_write}
    try:
        for op, place in places.items():
            steps.append(step := Step(op, places))
            uses = op.all_uses()
            op.share_uses(None)
            after: set[int] = set()
            linked, reads_results = [], []
            for use in uses:
                var, use.next = use.var, None
                if var.is_result and var.deleted and var.writer is not None:
                    reads_results.append(places[var.writer.user])
                    continue
                has_writer = var in histories and histories[var].writer is not None
                if has_writer and place <= last_write[var]:
                    step.through = var
                    access = histories[var].conflicts(use.mode)
                    while access is not None:
                        after.add(access.user)
                        access = access.older
                if has_writer and place < last_write[var]:
                    use.is_ordered, use.next, step.ordered = True, step.ordered, use
                else:
                    linked.append(use)
            for use in uses:
                if use.var in histories and histories[use.var].last_writer() != place:
                    histories[use.var].record(use.mode, place)
            step.after, step.linked = tuple(sorted(after)), tuple(linked)
            step.reads_results = tuple(reads_results)
            for earlier in step.mentions:
                steps[earlier].needs_handle = True
    finally:
        for history in histories.values():
            history.clear()
    return steps
