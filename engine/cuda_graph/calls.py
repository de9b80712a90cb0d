"""Calls a step's function on the compiling thread, as if it were running as a GPU op."""

from __future__ import annotations

from types import CoroutineType
from typing import TYPE_CHECKING, Any, NoReturn

from ...ctx.cuda.devices import load_cupy
from ...ctx.errors import EngineError
from ...ctx.resources import Resource, ResourcePool, ResourceRequest
from ..core.node import OpNode, Outcome, new_node
from ..core.scheduler import scheduler_of
from ..core.thread_state import ThreadState, this_thread
from ..executors.host import coroutine_error
from ..executors.op_context import StreamJob, new_op_context
from ..replay.capture import ENTERED_CAPTURES, Capture
from ..tasks.definition import finished_op
from .refusals import SAME_DRAWS

if TYPE_CHECKING:
    from ...ctx.cuda.graphs import CapturedCall
    from ..replay.plan import Step


class _NoPushes(Capture):
    """Refuses a step's pushes, since a pushed op would run once and not at every launch."""

    def accept(self, op: OpNode, thread: ThreadState) -> bool:
        if op.spec.kind == "delete":
            return super().accept(op, thread)
        raise EngineError(f"a step of a CUDA graph cannot push an op, such as {op.spec.name!r}")


class _StepResource(Resource):
    def get_random(self) -> NoReturn:
        self._require(ResourceRequest.RANDOM, "get_random")
        raise EngineError(f"a step cannot use a random resource, since {SAME_DRAWS}")


def call_step(step: Step, args: tuple[Any, ...], gpu_call: CapturedCall) -> Outcome:
    """Call the step's function under capture, and return a finished Op that has its result."""
    thread, job = this_thread(), StreamJob()
    job.gpu_call = gpu_call
    op = new_node(step.model.spec)  # It is never pushed.
    op.route(None, job)
    run = op.run_state()
    if step.model.run is not None:
        scratch = ResourcePool(load_cupy())  # Its blocks come from the graph's pool.
        run.resources = tuple(
            [_StepResource(one._request, scratch) for one in step.model.run.resources]
        )
    outer = run.outer = thread.op
    try:
        thread.op = op
        value = step.context_vars.copy().run(_call, op, gpu_call, step.fn, args)
    finally:
        thread.op, run.outer = outer, None
        for resource in run.resources:
            resource._release()
        run.resources = ()
        op.discard()
    if type(value) is CoroutineType:
        raise coroutine_error(value)
    return finished_op(op, op.spec.name, value)


def _call(op: OpNode, gpu_call: CapturedCall, fn: Any, args: tuple[Any, ...]) -> Any:
    no_pushes = _NoPushes(scheduler_of(op))
    ENTERED_CAPTURES.set((no_pushes,))
    try:
        return gpu_call.run(fn, new_op_context(op), *args)
    finally:
        no_pushes.close()
