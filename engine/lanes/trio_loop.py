"""Runs ``async def`` ops as trio tasks, on the caller's loop or on one of the engine's own."""

from __future__ import annotations

import contextvars
import threading
from functools import partial
from typing import TYPE_CHECKING, Any

import trio

from ...ctx.errors import EngineError
from ..core.bells import Mailbox, this_loops_mailbox
from ..core.cancelling import add_cancel_callback
from ..core.failures import Failure, raised
from ..core.lock import ThreadState, this_thread
from ..core.op_context import OpContext
from ..core.shelter import NoThreadError, despite_interrupts, run_sheltered
from .woken import WokenLane

if TYPE_CHECKING:
    from ..core.node import OpNode
    from ..core.scheduler import Scheduler

# The op that a task belongs to, and whether it is a `de.task`. Its child tasks inherit this.
_OWNER: contextvars.ContextVar[tuple[OpNode, bool]] = contextvars.ContextVar("depengine.op")
_STEPPER: trio.lowlevel.RunVar[_Stepper | None] = trio.lowlevel.RunVar("depengine.stepper", None)


class _Stepper(trio.abc.Instrument):
    """Makes an op its thread's running op, for each step of its tasks."""

    def __init__(self) -> None:
        self._thread = this_thread()
        self._outer: Any = None

    def before_task_step(self, task: trio.lowlevel.Task) -> None:
        owner = task.context.get(_OWNER)
        if owner is not None and owner[0].in_function:
            thread, (op, is_task) = self._thread, owner
            self._outer = thread.op, thread.task, thread.scope
            thread.op, thread.task, thread.scope = op, op if is_task else None, op.scope

    def after_task_step(self, task: object) -> None:
        if self._outer is not None:
            thread = self._thread
            (thread.op, thread.task, thread.scope), self._outer = self._outer, None


class LoopLane(WokenLane):
    def __init__(self, scheduler: Scheduler) -> None:
        super().__init__()
        self._scheduler = scheduler
        self._mailbox: Mailbox | None = None
        self._thread: ThreadState | None = None

    def attach(self) -> None:
        """To the loop that calls this."""
        self._thread = this_thread()
        self._mailbox = this_loops_mailbox()

    def is_loop(self) -> bool:
        return True

    def describe(self) -> str:
        return "trio"

    def runs_on(self, thread: ThreadState) -> bool:
        return thread is self._thread

    def _wake(self) -> None:
        if self._mailbox is not None and not self._mailbox.post(self._start_ready):
            self._fail_ready("the trio loop of its group has finished")

    def _take_ready(self) -> list[OpNode]:
        ops = list(iter(self._ready.take, None))
        for op in ops:
            self._scheduler.start(op)
            op.in_function = True
        return ops

    def _fail_ready(self, reason: str) -> None:
        for op in self._scheduler.lock.call(self._take_ready):
            self._end(op, raised(op, EngineError(reason)))

    def _start_ready(self) -> None:
        stepper = _STEPPER.get()
        if stepper is None:
            _STEPPER.set(stepper := _Stepper())
            trio.lowlevel.add_instrument(stepper)
        for op in self._scheduler.lock.call(self._take_ready):
            context, op.context_vars = op.context_vars, None
            assert context is not None
            context.run(_OWNER.set, (op, getattr(op.fn, "is_task", False)))
            try:
                # A system task, since its group and not a nursery decides when it is cancelled.
                trio.lowlevel.spawn_system_task(
                    self._run, op, stepper, name=op.name, context=context
                )
            except RuntimeError:
                self._end(op, raised(op, EngineError("the trio loop of its group is finishing")))

    async def _run(self, op: OpNode, stepper: _Stepper) -> None:
        failure, cancelled = None, True
        try:
            with trio.CancelScope() as scope:
                assert self._mailbox is not None
                stop = partial(despite_interrupts, self._mailbox.post, scope.cancel)
                self._scheduler.lock.call(add_cancel_callback, op, stop)
                if op.cancel_requested:
                    scope.cancel()
                await _call(op)
                cancelled = False
        except trio.Cancelled:
            pass  # the loop is finishing
        except BaseException as error:
            if type(error) is RuntimeError and error.args == ("no running event loop",):
                error.add_note("async ops run on trio, so await trio's functions, not asyncio's")
            failure, cancelled = raised(op, error), False
        stepper.after_task_step(None)  # callbacks are no part of the op
        contextvars.Context().run(self._end, op, failure, cancelled)

    def _end(self, op: OpNode, failure: Failure | None, cancelled: bool = False) -> None:
        self._scheduler.lock.call(self._finish, op, failure, cancelled, this_thread())

    def _finish(
        self, op: OpNode, failure: Failure | None, cancelled: bool, thread: ThreadState
    ) -> None:
        op.in_function = False
        if cancelled and not op.ended:
            self._scheduler.call_off(op, thread)
            self._scheduler.settle(thread)
        else:
            self._scheduler.finish(op, failure, thread)


@trio.lowlevel.disable_ki_protection
async def _call(op: OpNode) -> None:
    fn, args = op.fn, op.args
    op.fn, op.args = None, ()
    assert fn is not None
    value = await fn(OpContext(op), *args)
    if op.outcome is not None:
        op.outcome._value = value


class OwnLoopLane(LoopLane):
    """Its thread starts with its first op."""

    def __init__(self, scheduler: Scheduler) -> None:
        super().__init__(scheduler)
        self._runner: threading.Thread | None = None
        self._starting = threading.Lock()
        self._stopping = False
        self._stopped = trio.Event()

    def _wake(self) -> None:
        if not self._starting.locked():
            try:
                run_sheltered(self._start_runner)
            except NoThreadError as error:
                self._fail_ready(f"no thread could be started for async ops: {error}")
        super()._wake()

    def _start_runner(self) -> None:
        if self._starting.acquire(False):
            runner = threading.Thread(
                target=trio.run, args=(self._main,), name="depengine-trio", daemon=True
            )
            try:
                runner.start()
            except RuntimeError:
                self._starting.release()
                raise
            self._runner = runner

    async def _main(self) -> None:
        self._scheduler.lock.call(self.attach)
        self._scheduler.loop_threads.append(this_thread())
        self._start_ready()
        if not self._stopping:
            await self._stopped.wait()

    def stop(self) -> None:
        self._stopping = True
        if self._mailbox is not None:
            self._mailbox.post(self._stopped.set)

    def join(self) -> None:
        if self._runner is not None and self._runner is not threading.current_thread():
            self._runner.join()

    def count_threads(self) -> int:
        return int(self._runner is not None and self._runner.is_alive())
