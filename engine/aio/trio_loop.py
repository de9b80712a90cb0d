"""Runs ``async def`` ops as trio tasks, on the caller's loop or on one of the engine's own."""

from __future__ import annotations

import contextvars
from functools import partial
from typing import TYPE_CHECKING, Any

import trio

from ...ctx.errors import EngineError
from ..core.callbacks import Callback
from ..core.cancelling import add_cancel_listener
from ..core.failures import Failure, raised
from ..core.node import set_result
from ..core.thread_state import this_thread
from ..executors.op_context import new_op_context
from ..runtime.interrupts import ThreadSet
from .executor import LoopExecutor, call_through_interrupts
from .wakers import EntryQueue, current_entry_queue

if TYPE_CHECKING:
    from ..core.node import OpNode
    from ..core.scheduler import Scheduler
    from ..core.spec import Call

# This is the op that a trio task belongs to. Its child tasks inherit it.
_OWNER: contextvars.ContextVar[OpNode] = contextvars.ContextVar("depengine.op")
_STEPPER: trio.lowlevel.RunVar[_Stepper | None] = trio.lowlevel.RunVar("depengine.stepper", None)


class _Stepper(trio.abc.Instrument):
    """Sets the thread's running op while trio runs a step of one of that op's tasks."""

    def __init__(self) -> None:
        self._thread = this_thread()
        self._outer: Any = None

    def before_task_step(self, task: trio.lowlevel.Task) -> None:
        op, thread = task.context.get(_OWNER), self._thread
        if op is not None and op.phase.is_in_function:
            self._outer = thread.op, thread.task, thread.scope
            thread.op, thread.task, thread.scope = op, op if op.spec.is_task else None, op.scope

    def after_task_step(self, task: object) -> None:
        if self._outer is not None:
            thread = self._thread
            (thread.op, thread.task, thread.scope), self._outer = self._outer, None


class TrioExecutor(LoopExecutor):
    def __init__(self, scheduler: Scheduler) -> None:
        super().__init__(scheduler)
        self._queue: EntryQueue | None = None

    def attach(self) -> None:
        """Run the ops on the trio loop that calls this."""
        self.thread = this_thread()
        self._queue = current_entry_queue()

    def wake_loop(self) -> None:
        lock = self.scheduler.lock
        if self._queue and not self._queue.call_soon(partial(lock.guard, self._spawn_ready)):
            lock.call_soon(self.fail_all, "the trio loop of its group has finished")

    def _spawn_ready(self) -> None:
        stepper = _STEPPER.get()
        if stepper is None:
            _STEPPER.set(stepper := _Stepper())
            trio.lowlevel.add_instrument(stepper)
        for op in self.scheduler.lock.call(self.start_all):
            # The task empties this list, so that only the task holds the arguments.
            calls = [op.take_call()]
            context = calls[0].context_vars
            context.run(_OWNER.set, op)
            try:
                # This is a system task, because the op's group decides when to cancel it, and no
                # nursery does.
                trio.lowlevel.spawn_system_task(
                    self._run_guarded, op, calls, stepper, name=op.spec.name, context=context
                )
            except RuntimeError:
                error = EngineError("the trio loop of its group is finishing")
                self.scheduler.lock.update(self.finish, op, raised(op.spec, error), False)

    async def _run_guarded(self, op: OpNode, calls: list[Call], stepper: _Stepper) -> None:
        lock = self.scheduler.lock
        try:
            failure, is_cancelled = await self._run(op, calls)
            stepper.after_task_step(None)  # Callbacks are no part of the op.
            finish = partial(lock.call_soon, self.finish, op, failure, is_cancelled)
            contextvars.Context().run(lock.guard, finish)
        except BaseException as error:
            # Waits report a broken engine, whereas an error from here would crash the trio loop.
            lock.fail(error)

    async def _run(self, op: OpNode, calls: list[Call]) -> tuple[Failure | None, bool]:
        """Return the op's failure, and whether it was cancelled."""
        try:
            with trio.CancelScope() as scope:
                assert self._queue is not None
                stop = partial(call_through_interrupts, self._queue.call_soon, scope.cancel)
                self.scheduler.lock.call(add_cancel_listener, op, Callback(self.scheduler, stop))
                if op.run_state().cancel_requested:
                    scope.cancel()
                await _call(op, calls.pop())
                return None, False
        except trio.Cancelled:
            pass  # The loop is finishing.
        except BaseException as error:
            return raised(op.spec, error, _explain), False
        return None, True


@trio.lowlevel.disable_ki_protection
async def _call(op: OpNode, call: Call) -> None:
    fn, args = call.fn, call.args
    del call  # The collector cannot see into a Call, and a traceback may keep this frame.
    value = await fn(new_op_context(op), *args)
    if op.outcome is not None:
        set_result(op.outcome, value)


def _explain(error: BaseException) -> None:
    if type(error) is RuntimeError and error.args == ("no running event loop",):
        error.add_note("async ops run on trio, so await trio's functions, not asyncio's")


class OwnTrioExecutor(TrioExecutor):
    def __init__(self, scheduler: Scheduler) -> None:
        super().__init__(scheduler)
        self.own_thread: ThreadSet = ThreadSet("depengine-trio")
        self._is_stopping = False
        self._stopped = trio.Event()

    def run_loop(self) -> None:
        trio.run(self._main)

    async def _main(self) -> None:
        self.attach()
        self.scheduler.nonblocking_threads.append(this_thread())
        self._spawn_ready()
        if not self._is_stopping:
            await self._stopped.wait()

    def stop(self) -> None:
        self._is_stopping = True
        if self._queue is not None:
            self._queue.call_soon(self._stopped.set)
