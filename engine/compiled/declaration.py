"""Declares the targets and random draws of a launch, for compiled graphs and CUDA graphs alike."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ...ctx.resources import Resource, ResourceRequest
from ..arrays.claims import Claim
from ..core.access import READ, WRITE, AccessMode, VarNode, new_var_node
from ..core.node import OpNode, Outcome
from ..push import Pusher
from .steps import draws_of
from .targets import claims_of, variables_of

if TYPE_CHECKING:
    from ..replay.plan import Step
    from .accesses import Accesses


class LaunchDeclaration:
    """What each launch of one graph declares in place of its steps."""

    def __init__(self, pusher: Pusher, name: str, steps: list[Step], accesses: Accesses) -> None:
        """`accesses` must not be closed yet. Traces and messages call the graph `name`."""
        self._pusher = pusher
        # The launches share their parameters and other state, so they must run one at a time.
        # Each therefore writes a variable that stands for the graph.
        self.graph_var = new_var_node(pusher._scheduler, name, False)
        self._variables: list[tuple[VarNode, AccessMode]] = [(self.graph_var, WRITE)]
        self._variables += variables_of(accesses)
        self.claims: list[tuple[Claim, object]] = claims_of(accesses)  # Each has its holder.
        handles = {id(handle): handle for step in steps for handle in step.consumed}
        self._outside_ops: list[Outcome] = [
            handle for handle in handles.values() if not handle._node.phase.is_captured
        ]
        self._draws = sum(map(draws_of, steps))

    def add_to(self, op: OpNode, times: int) -> None:
        """Make `op`, which already has its context, declare `times` repeats of the steps."""
        pusher: Pusher = self._pusher
        for var, mode in self._variables:
            op.add_use(var, mode)
        for claim, holder in self.claims:
            pusher._regions.add_claim(op, claim.repeat(holder), claim.argument, claim.mode)
        for handle in self._outside_ops:
            pusher._regions.consume_again(op, handle, READ)
        if self._draws:  # Later ops get the seeds that they would get after the separate steps.
            assert op.spec.ctx is not None
            reserved = Resource(ResourceRequest.RANDOM, pusher._router.resource_pool(op.spec.ctx))
            reserved._draws = self._draws * times
            op.run_state().resources = (reserved,)
