"""Puts a CUDA graph together, and pushes each of its launches as one GPU op."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ..arrays.claims import claim_array
from ..compiled.accesses import Accesses
from ..compiled.declaration import LaunchDeclaration
from ..compiled.edges import Edges
from ..core.access import OVERWRITE, READ
from ..core.cancelling import finish_cancelled
from ..core.fences import TargetFence
from ..core.groups import innermost_group
from ..core.node import new_node
from ..core.spec import new_spec
from ..core.thread_state import this_thread
from ..core.waits import wait_for_fence, wait_for_op
from ..runtime.cpython import copy_of_current_context
from ..settings import FnProperty
from ..tasks.definition import submit
from .capturing import capture_steps
from .refusals import check_input, check_steps

if TYPE_CHECKING:
    from ..executors.op_context import OpContext
    from ..op import Op
    from ..params import Number
    from ..replay.launch import Replay


class CudaProgram:
    """What a `CompiledGraph` launches if it was compiled with ``cuda_graph=True``."""

    def __init__(self, replay: Replay) -> None:
        self._pusher, self._steps = replay.pusher, replay.steps
        self._ctx = check_steps(self._steps)
        gpu = self._pusher._router._gpu(self._ctx)
        self._wait_for_results()
        self._wait_for_objects()
        accesses = Accesses()
        try:
            accesses.find(self._steps)
            self._declaration = LaunchDeclaration(self._pusher, "CUDA graph", self._steps, accesses)
            edges = Edges(accesses.reads, accesses.writes)
        finally:
            accesses.close()
        self._longest_chain = edges.longest_chain
        self._graph = capture_steps(replay, edges, gpu)
        # A step may have stored a new array in an object. Each launch overwrites that same array.
        for output in self._graph.outputs:
            claim = claim_array(output)
            assert claim is not None
            claim.argument, claim.mode, claim.holder = "a step's array", OVERWRITE, None
            claim.only_order()
            self._declaration.claims.append((claim, output))

    def _wait_for_results(self) -> None:
        """Wait for the Ops from outside the graph that its steps are given, and check them."""
        for step in self._steps:
            for handle in step.consumed:
                if not handle._node.phase.is_captured:
                    if not handle._node.phase.is_done:
                        wait_for_op(handle._node, None)
                    check_input(step, handle)

    def _wait_for_objects(self) -> None:
        """Wait for pending ops that write the steps' objects or variables.

        Such an op may still put an array into an object, such as a new tensor, and the capture
        needs that array's address. A variable may stand for such an object. Ops that only change
        the contents of arrays need not be waited for.
        """
        fence = TargetFence(self._pusher._scheduler, False)
        for var in {use.var: None for step in self._steps for use in step.uses()}:
            fence.add_use(var, READ)
        for step in self._steps:
            for claim, holder in step.claims:
                if claim.is_object():
                    self._pusher._regions.add_claim(fence, claim.repeat(holder), "", READ)
        wait_for_fence(fence, None)

    def check_values(self, values: dict[str, Number]) -> None:
        for name, value in values.items():
            if type(value) is int and not -(2**63) <= value < 2**63:
                raise OverflowError(f"{name} does not fit in 64 bits, which a CUDA graph needs")

    def push(self, times: int, values: dict[str, Number]) -> Op[None]:
        pusher, ctx = self._pusher, self._ctx
        op = new_node(new_spec(pusher._scheduler, "op", "launch"))
        op.spec.ctx = ctx
        try:
            op.join_group(innermost_group(pusher._scheduler))
            op.set_call(self._launch, (times, values), copy_of_current_context())
            pusher._router.place(op, ctx, FnProperty.NORMAL)
            self._declaration.add_to(op, times)
        except BaseException:
            op.discard()
            raise
        return submit(pusher, op)  # type: ignore[no-any-return]

    def _launch(self, op_ctx: OpContext, times: int, values: dict[str, Any]) -> None:
        if not self._graph.launch(times, values, lambda: op_ctx.cancel_requested):
            op_ctx.get_stream().synchronize()  # Queued repeats still use the op's targets.
            self._pusher._scheduler.lock.call(finish_cancelled, this_thread().op)

    def describe(self) -> str:
        graph = self._graph
        return (
            f"{len(self._steps)} step(s), and the longest chain has {self._longest_chain}\n"
            f"no step takes the GIL: they form one CUDA graph on {self._ctx}\n"
            f"it has {graph.branches} branch(es), and its pool has {graph.pool_bytes:,} bytes"
        )
