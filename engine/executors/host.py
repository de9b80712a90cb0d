"""Calls an op's function on the current thread."""

from __future__ import annotations

from itertools import islice
from traceback import walk_tb
from types import CoroutineType
from typing import Any

from ..core.failures import Failure, raised
from ..core.interfaces import Executor
from ..core.node import OpNode, set_result
from ..core.scheduler import Scheduler
from ..core.spec import Call
from ..core.thread_state import ThreadState, this_thread
from ..runtime.cpython import INTERPRETED, enter_context, exit_context, run_in
from .op_context import AsyncOpContext, OpContext, new_op_context


class TaskFunction:
    """The function of a task's op. A task takes no `OpContext`, so a worker need not make one."""

    def __call__(self, op_ctx: object, *values: Any) -> Any:
        return self.call(values, this_thread())

    def call(self, values: tuple[Any, ...], thread: ThreadState) -> Any:
        raise NotImplementedError


class HostExecutor(Executor):
    """The base of executors that call an op's function on a thread of this process.

    A subclass decides which thread runs which op, and calls `begin`, `run` and `end` there.
    """

    def __init__(self, scheduler: Scheduler) -> None:
        self.scheduler = scheduler

    def begin(self, op: OpNode, thread: ThreadState) -> None:
        """Mark `op` as running on `thread`. This needs the lock."""
        self.scheduler.start(op)
        if thread.op is not None or op.spec.needs_completion:
            op.run_state().outer = thread.op
        thread.op = op
        if op.spec.needs_completion:
            # The function may complete its op, and then still push or raise.
            thread.holds.append(self.scheduler.epochs.enter(op.scope))

    def run(self, op: OpNode, thread: ThreadState) -> Failure | None:
        """Call the op's function without the lock, and return its failure if it raises."""
        outer_scope, thread.scope = thread.scope, op.scope
        call: Call = op.take_call()
        op_ctx: OpContext | None = None
        if op.spec.needs_completion:
            outer_op_ctx = thread.op_context
            op_ctx = thread.op_context = AsyncOpContext(op)
        elif op.job is not None or not (op.spec.is_task and isinstance(call.fn, TaskFunction)):
            op_ctx = new_op_context(op)
        try:
            if op_ctx is None:
                keep_result(op, _call_task(call.fn, call, thread))  # type: ignore[arg-type]
            elif op.job is None:
                keep_result(op, run_in(call.context_vars, call.fn, op_ctx, call.args))
            else:
                call.context_vars.run(op.job.run, op, call, op_ctx)
            return None
        except BaseException as error:
            if isinstance(op_ctx, AsyncOpContext):
                op.run_state().raised_first = op_ctx._ending.acquire(False)
            return raised(op.spec, error, self.explain)
        finally:
            thread.scope = outer_scope
            if op.spec.needs_completion:
                thread.op_context = outer_op_ctx

    def explain(self, error: BaseException) -> None:
        """Add notes to what an op has raised."""
        if type(error) is TypeError:
            frames = list(islice(walk_tb(error.__traceback__), 3))
            is_at_call = len(frames) <= 2  # These frames are those of `run` and `run_in`.
            if (is_at_call and "argument" in str(error)) or "OpContext" in str(error):
                error.add_note(
                    "an op is called as fn(op_ctx, *args), so give it a first parameter op_ctx"
                )

    def end(self, op: OpNode, failure: Failure | None, thread: ThreadState) -> None:
        """Tell the scheduler that the op's function has ended. This needs the lock."""
        scheduler, run = self.scheduler, op.run
        thread.op = None
        if run is not None:
            thread.op, run.outer = run.outer, None
        if not op.spec.needs_completion:
            scheduler.complete(op, failure)
            return
        hold = thread.holds.pop() if thread.holds else None  # A wait releases all holds.
        scheduler.await_completion(op)
        if op.run_state().raised_first:
            scheduler.complete(op, failure)
        elif failure is not None:  # It is too late to fail the op, but the error must not be lost.
            scheduler.retirement.record_failure(op, failure, hold)
        if hold is not None:
            scheduler.release_hold(hold)


def _call_task(fn: TaskFunction, call: Call, thread: ThreadState) -> Any:
    if INTERPRETED:
        return call.context_vars.run(fn.call, call.args, thread)
    enter_context(call.context_vars)
    try:
        return fn.call(call.args, thread)
    finally:
        exit_context(call.context_vars)


def keep_result(op: OpNode, value: object) -> None:
    """Give the op's handle what its function returned. Call this without the lock."""
    if value is not None and type(value) is CoroutineType:
        raise coroutine_error(value)
    if not op.spec.needs_completion and op.outcome is not None:
        set_result(op.outcome, value)


def coroutine_error(coroutine: CoroutineType[object, object, object]) -> TypeError:
    coroutine.close()
    return TypeError("the op returned a coroutine, which nothing would await")
