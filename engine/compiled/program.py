"""Compiles a captured graph: decides how each step is called, and puts the parts together."""

from __future__ import annotations

from collections import Counter
from functools import partial
from types import FunctionType
from typing import TYPE_CHECKING, Any

import numpy

from ...ctx.errors import EngineError
from ..arrays.check import Checked
from ..arrays.contents import is_container
from ..core.node import Outcome, new_node
from ..executors.shuffle import ShuffleExecutor
from ..native.calls import NativeCalls
from ..runtime.cpython import COMPILED
from ..tasks.binding import CallBinding
from ..tasks.inputs import new_inputs
from ..verify.active import active_session
from .accesses import Accesses
from .declaration import LaunchDeclaration
from .edges import Edges
from .launch import Launcher
from .parallel import ParallelRunner
from .sequential import SequentialRunner, in_order, shuffled
from .steps import Plan, PythonStep

if TYPE_CHECKING:
    from collections.abc import Callable

    from ..arrays.regions import Regions
    from ..op import Op
    from ..params import Number
    from ..push import Pusher
    from ..replay.launch import Replay
    from ..replay.plan import Step
    from ..settings import Settings
    from .launch import Runner

_PYTHON_FUNCTION = 1  # In executor.c this address marks a Python step, and 0 an empty node.
_MOST_LINES = 20


class Program:
    """What a `CompiledGraph` launches, unless it is a CUDA graph."""

    def __init__(self, replay: Replay, settings: Settings) -> None:
        steps, pusher = replay.steps, replay.pusher
        for step in steps:
            _refuse_unsupported(step)
        self.native = NativeCalls(replay.params.by_name)
        self._regions = pusher._regions if settings.check else None
        self._why_all_take_gil = _why_sequential(settings)
        # This counts the steps that take the GIL, by their label and the reason.
        self._take_gil: Counter[tuple[str, str]] = Counter()
        accesses = Accesses()
        try:
            accesses.find(steps)
            declaration = LaunchDeclaration(pusher, "compiled graph", steps, accesses)
            self._edges = Edges(accesses.reads, accesses.writes)
            self._stages = accesses.stages
        finally:
            accesses.close()
        del accesses
        self._calls = numpy.zeros((self._edges.nodes, 2), numpy.uint64)
        used = {producer for step in steps for producer in step.given}
        python_steps = [self._add(step, index, index in used) for index, step in enumerate(steps)]
        plan = Plan(steps, replay.places, python_steps)
        self.launcher = Launcher(pusher, plan, declaration, self._runner_factory(pusher, settings))

    def _add(self, step: Step, index: int, result_is_used: bool) -> PythonStep | None:
        """Enter the step in the table of calls. If it takes the GIL, return how to call it."""
        if step.fn is None:  # The step only clears a failure, and the launch's op does that.
            return None
        call = self._why_all_take_gil or self._native_call(step, result_is_used)
        if not isinstance(call, str):
            self._calls[index] = call
            return None
        self._calls[index, 0] = _PYTHON_FUNCTION
        self._take_gil[step.model.spec.label(), call] += 1
        python_step = _python_step(step, self._regions, result_is_used)
        python_step.result_is_used = result_is_used
        return python_step

    def _native_call(self, step: Step, result_is_used: bool) -> tuple[int, int] | str:
        task = step.fn
        if not isinstance(task, CallBinding):
            return "it is not a task, so it is given an OpContext"
        if result_is_used:
            return "another step is given its result"
        if task.fields is not None:
            return "it has field marks"
        writable = tuple([not argument.is_protected for argument in task.arguments])
        return self.native.add(task.fn, step.args, task.keywords, writable)

    def _runner_factory(self, pusher: Pusher, settings: Settings) -> Callable[[], Runner]:
        edges, executor = self._edges, pusher._router.normal
        if isinstance(executor, ShuffleExecutor):
            return partial(SequentialRunner, partial(shuffled, edges, executor.random.random))
        if self._why_all_take_gil:
            return partial(SequentialRunner, partial(in_order, edges.steps))
        seats = min(settings.workers, edges.steps)
        arrays = self._calls, edges.offsets, edges.successors
        return partial(ParallelRunner, seats, self.native, *arrays)

    def check_values(self, values: dict[str, Number]) -> None:
        self.native.check_params(values)

    def push(self, times: int, values: dict[str, Number]) -> Op[None]:
        return self.launcher.push(times, values)

    def describe(self) -> str:
        edges, take_gil = self._edges, self._take_gil.total()
        lines = [
            f"{edges.steps} step(s), and the longest chain has {edges.longest_chain}",
            f"{take_gil} step(s) take the GIL:" if take_gil else "no step takes the GIL",
        ]
        for (label, reason), count in self._take_gil.most_common(_MOST_LINES):
            lines.append(f"  {label}{f' ({count} steps)' if count > 1 else ''}: {reason}")
        if len(self._take_gil) > _MOST_LINES:
            lines.append(f"  ... {len(self._take_gil) - _MOST_LINES} more ...")
        if self._stages:
            lines.append(f"very many views overlap, so their steps run in {self._stages} stage(s)")
        return "\n".join(lines)


def _refuse_unsupported(step: Step) -> None:
    spec = step.model.spec
    if spec.is_coroutine or spec.needs_completion:
        problem = "is async, and a compiled step must finish by returning; use"
    elif step.prop is not None:
        problem = f"runs on {spec.ctx}, so use compile(cuda_graph=True) or"
    else:
        return
    raise EngineError(f"the graph cannot be compiled: step {spec.label()} {problem} graph.launch()")


def _why_sequential(settings: Settings) -> str:
    """Return why the steps must run one at a time, or an empty string if they need not."""
    if settings.mode != "threaded":
        return f"the engine is in {settings.mode} mode"
    if settings.check:
        return "the engine is in check mode"
    return "" if COMPILED else "depengine is running interpreted"


def _python_step(step: Step, checked_in: Regions | None, result_is_used: bool) -> PythonStep:
    fn: Any = step.fn
    args, task = step.args, None
    if (session := active_session()) is not None:
        fn = session.recorder.wrap_step(step)
    elif checked_in is not None and step.claims:
        fn = partial(_call_checked, checked_in, step)
    elif _is_plain_task(fn) and not (result_is_used or any(map(_may_change, args))):
        args = tuple(new_inputs().prepare(fn.arguments, args))
        fn, task = fn.fn, fn
    if type(fn) is not FunctionType:
        fn = partial(_call_interpreted, fn)
    return PythonStep(step, fn, args, task)


def _is_plain_task(fn: object) -> bool:
    return isinstance(fn, CallBinding) and fn.fields is None and fn.modes is None


def _may_change(arg: object) -> bool:
    """Whether a task's argument must be prepared again for each call."""
    return isinstance(arg, Outcome) or is_container(arg)


def _call_interpreted(fn: Callable[..., Any], /, *args: Any, **keywords: Any) -> Any:
    """Call `fn` from interpreted code, which lets waiting threads have the GIL between steps."""
    return fn(*args, **keywords)


def _call_checked(regions: Regions, step: Step, op_ctx: object, *args: Any) -> Any:
    op = new_node(step.model.spec)
    try:
        step.add_claims(regions, op)
        return Checked(op, step.fn, regions)(op_ctx, *args)
    finally:
        op.discard()
