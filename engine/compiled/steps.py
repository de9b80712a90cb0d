"""Calls the Python steps of a launch, and keeps their results and failures."""

from __future__ import annotations

from types import CoroutineType
from typing import TYPE_CHECKING, Any

from ...ctx.resources import Resource, ResourceRequest
from ...ctx.run_context import RunContext
from ..core.cancelling import add_cancel_listener, remove_cancel_listeners
from ..core.failures import Failure, raised
from ..core.groups import ENTERED_GROUPS
from ..core.node import OpNode, Outcome
from ..core.scheduler import scheduler_of
from ..core.thread_state import ThreadState
from ..executors.host import coroutine_error
from ..executors.op_context import OpContext
from ..params import with_values
from ..replay.plan import Step, replace_ops
from ..runtime.cpython import call_in, copy_of_context, run_in
from ..tasks.binding import CallBinding
from ..tasks.definition import finished_op

if TYPE_CHECKING:
    from collections.abc import Callable

    from ..core.interfaces import Listener
    from ..params import Number

_COROUTINE = CoroutineType


class PythonStep:
    """A step that takes the GIL. It is called as ``fn(op_ctx, *args)``, unless it has a `task`."""

    def __init__(
        self, step: Step, fn: Any, args: tuple[Any, ...], task: CallBinding | None
    ) -> None:
        self.source = step
        self.fn, self.args = fn, args
        self.task = task  # If this is set, `fn` is its function and `args` are already prepared.
        # These fields repeat what `step` has, which spares each call some cache misses.
        self.context_vars = step.context_vars
        self.is_plain = not (step.has_params or step.mentions or step.model.run is not None)
        self.groups = step.context_vars.get(ENTERED_GROUPS, ())
        self.result_is_used = False
        self.first_draw = 0  # The steps before it in a repeat have this many random resources.


class StepContext(OpContext):
    """The `OpContext` of a step. It has the step's own settings, and the launch's cancellation."""

    _step: PythonStep
    _resources: tuple[Resource, ...] | None = None
    _listeners: list[Listener] | None = None

    @property
    def need_grad(self) -> bool:
        return self._step.source.model.spec.need_grad

    @property
    def is_train(self) -> bool:
        return self._step.source.model.spec.is_train

    @property
    def run_ctx(self) -> RunContext:
        model = self._step.source.model
        assert model.spec.ctx is not None
        return RunContext(model.spec.ctx, model.bulk is not None)

    @property
    def requested(self) -> tuple[Resource, ...]:
        return self._resources or ()

    def _listen(self, listener: Listener) -> None:
        self._listeners = [*(self._listeners or ()), listener]
        scheduler_of(self._op).lock.call_soon(add_cancel_listener, self._op, listener)

    def _end(self) -> None:
        for resource in self._resources or ():
            resource._release()
        if self._listeners is not None:
            lock = scheduler_of(self._op).lock
            lock.call_soon(remove_cancel_listeners, self._op, self._listeners)

    def __repr__(self) -> str:
        return f"<OpContext of {self._step.source.model.spec.label()}>"


class Plan:
    """What all launches of a compiled graph have in common."""

    def __init__(
        self, steps: list[Step], places: dict[OpNode, int], python_steps: list[PythonStep | None]
    ) -> None:
        self.steps, self.places, self.python_steps = steps, places, python_steps
        self.draws = 0  # One repeat has this many random resources.
        for step, python_step in zip(steps, python_steps, strict=True):
            if python_step is not None:
                python_step.first_draw = self.draws
            self.draws += draws_of(step)


def draws_of(step: Step) -> int:
    """Count the random resources that the step requests."""
    resources = () if step.model.run is None else step.model.run.resources
    return sum([resource._request is ResourceRequest.RANDOM for resource in resources])


class Run:
    """One launch, from its start to its end. Several threads may use it, without the lock."""

    def __init__(self, plan: Plan, op: OpNode, times: int, values: dict[str, Number]) -> None:
        self.plan, self.op, self.times, self.values = plan, op, times, values
        self.failures: list[tuple[int, int, Failure]] = []  # Each starts with its repeat and step.
        self._groups = ENTERED_GROUPS.get()
        self._results: dict[int, Outcome] = {}

    def call(self, index: int, repeat: int, thread: ThreadState) -> None:
        """Call a Python step, on a thread whose op is the launch."""
        step: PythonStep = self.plan.python_steps[index]  # type: ignore[assignment]
        op_ctx: StepContext = StepContext.__new__(StepContext)
        op_ctx._op, op_ctx._step = self.op, step
        context = copy_of_context(step.context_vars)
        if step.groups is not self._groups:
            context.run(ENTERED_GROUPS.set, self._groups)
        args = step.args
        if not step.is_plain:
            args = with_values(args, self.values) if step.source.has_params else args
            if step.source.mentions:
                args = self._with_results(args, index)
            if step.source.model.run is not None:
                op_ctx._resources = self._resources_for(step, repeat)
        thread.op_context = op_ctx
        try:
            if step.task is None:
                value = run_in(context, step.fn, op_ctx, args)
            else:
                value = _call_task(step, context, args, thread)
        finally:
            thread.op_context = None
            if op_ctx._resources is not None or op_ctx._listeners is not None:
                op_ctx._end()
        if type(value) is _COROUTINE:
            raise coroutine_error(value)
        if step.result_is_used:
            self._results[index] = finished_op(self.op, step.source.model.spec.name, value)

    def _with_results(self, args: tuple[Any, ...], index: int) -> tuple[Any, ...]:
        def result_of(captured: Outcome) -> Outcome:
            place = self.plan.places[captured._node]
            return self._results.get(place, captured) if place < index else captured

        return replace_ops(args, result_of)  # type: ignore[no-any-return]

    def _resources_for(self, step: PythonStep, repeat: int) -> tuple[Resource, ...]:
        """Make the step's resources, with the seeds that it would have got as a separate op."""
        resources = step.source.new_resources()
        draw = repeat * self.plan.draws + step.first_draw
        for resource in resources:
            if resource._request is ResourceRequest.RANDOM:
                reserved = self.op.run_state().resources[0]._seed
                assert reserved is not None
                resource._seed = reserved[0], reserved[1] + draw
                draw += 1
        return resources

    def fail(self, index: int, repeat: int, error: BaseException) -> None:
        explain: Callable[[BaseException], None] = self.op.executor.explain  # type: ignore[union-attr]
        step: Step = self.plan.steps[index]
        self.failures.append((repeat, index, raised(step.model.spec, error, explain)))


def _call_task(step: PythonStep, context: Any, args: tuple[Any, ...], thread: ThreadState) -> Any:
    task: CallBinding = step.task  # type: ignore[assignment]
    outer, thread.task = thread.task, thread.op
    try:
        if not task.keywords:
            return call_in(context, step.fn, args)
        keywords = dict(zip(task.keywords, args[task.count :], strict=True))
        return context.run(step.fn, *args[: task.count], **keywords)
    except Exception as error:
        task.explain(thread.op, args, error)
        raise
    finally:
        thread.task = outer
