"""Calls an op's function on the current thread, for the lanes that have threads to call it on."""

from __future__ import annotations

from traceback import walk_tb
from types import CoroutineType

from ..core.failures import Failure, raised
from ..core.interpreter import run_in
from ..core.lock import ThreadState
from ..core.node import OpNode
from ..core.op_context import AsyncOpContext, OpContext
from ..core.scheduler import Scheduler
from ..core.seams import Lane


def context_of(op: OpNode) -> OpContext:
    op_ctx = OpContext.__new__(OpContext)  # without a Python call
    op_ctx._op = op
    return op_ctx


def _explain_arguments(error: TypeError) -> None:
    is_at_call = len(list(walk_tb(error.__traceback__))) <= 2  # `run` and `run_in`
    if (is_at_call and "argument" in str(error)) or "OpContext" in str(error):
        error.add_note("an op is called as fn(op_ctx, *args), so give it a first parameter op_ctx")


class HostLane(Lane):
    """A subclass decides which thread runs which op, by calling `begin`, `run` and `conclude`."""

    def __init__(self, scheduler: Scheduler) -> None:
        self.scheduler = scheduler

    def begin(self, op: OpNode, thread: ThreadState) -> None:
        """Needs the lock."""
        self.scheduler.start(op)
        op.in_function = True
        op.outer, thread.op = thread.op, op
        if op.is_async and op.scope is not None:
            # The function may complete its op, and then still push or raise.
            op.scope.admit()
            thread.holds.append(op.scope)

    def run(self, op: OpNode, thread: ThreadState) -> Failure | None:
        """Without the lock."""
        outer_scope, thread.scope = thread.scope, op.scope
        op_ctx = AsyncOpContext(op) if op.is_async else context_of(op)
        fn, args, context_vars = op.fn, op.args, op.context_vars
        op.fn, op.args, op.context_vars = None, (), None
        assert fn is not None and context_vars is not None
        try:
            if op.job is not None:
                value = context_vars.run(op.job.call, op, fn, op_ctx, args)
            else:
                value = run_in(context_vars, fn, op_ctx, args)
            if value is not None and type(value) is CoroutineType:
                value.close()
                raise TypeError("the op returned a coroutine, which nothing would await")
        except BaseException as error:
            if type(error) is TypeError:
                _explain_arguments(error)
            if isinstance(op_ctx, AsyncOpContext):
                op.raised_first = op_ctx._ending.acquire(False)
            return raised(op, error)
        else:
            if not op.is_async and op.outcome is not None:
                op.outcome._value = value
            return None
        finally:
            thread.scope = outer_scope

    def conclude(self, op: OpNode, failure: Failure | None, thread: ThreadState) -> None:
        """Needs the lock."""
        scheduler = self.scheduler
        op.in_function = False
        thread.op, op.outer = op.outer, None
        if not op.is_async or op.raised_first:
            scheduler.conclude(op, failure, thread)
        elif failure is not None:
            scheduler.ledger.record(failure)  # too late to fail the op, but not to be lost
        if op.is_async and thread.holds:
            scheduler.release_hold(thread.holds.pop())
