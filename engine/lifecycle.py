"""Ends an engine that is closed, interrupted or dropped, or whose process exits or forks."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .aio.awaiting import until_fence
from .aio.wakers import make_waker
from .core import waits
from .core.callbacks import call_when_done
from .core.cancelling import cancel_everything, cancel_pending
from .core.describe import describe_all
from .core.errors import LOGGER
from .core.forking import reset_after_fork
from .core.lock import raise_if_any
from .core.process import OPEN_ENGINES, is_interrupt
from .core.reports import raise_unreported, report_to_log
from .core.thread_state import this_thread
from .runtime.cpython import require_stack
from .runtime.interrupts import retry_on_interrupt

if TYPE_CHECKING:
    from collections.abc import Callable

    from .core.scheduler import Scheduler
    from .executors.blas import BlasCap
    from .executors.routing import Router

_EXIT_STALL_SECONDS = 3.0
_AT_EXIT = "never reported before the program ended; end it with de.wait() to have this raised"

_inherited: list[object] = []


class Lifecycle:
    def __init__(self, scheduler: Scheduler, router: Router, blas_cap: BlasCap) -> None:
        self.scheduler = scheduler
        self._router = router
        self._blas_cap = blas_cap
        self._has_given_up = False  # After Ctrl-C, nothing waits for the unfinished ops.
        OPEN_ENGINES[id(self)] = self

    def close(self, cancel: bool = False) -> None:
        """Wait for all ops, and end the threads.

        The caller must then raise any unreported failure, or the error of a broken engine.
        """
        scheduler = self.scheduler
        waits.refuse_inside_op(scheduler, "close()")
        try:
            if cancel:
                require_stack()
                scheduler.lock.call(cancel_pending, scheduler)
            if scheduler.fence_hook is not None and not scheduler.closed:
                waits.wait_for_fence(scheduler.fence_for_all(), None)
            while not scheduler.lock.call(scheduler.close_if_idle):
                waits.wait_for_fence(scheduler.fence_for_all(), None)
                scheduler.closing = True  # Otherwise another thread could keep it open for ever.
        except Exception:
            if not self._is_broken() or this_thread().lock is not None:
                raise
        finally:
            scheduler.closing = False
            self._stop_if_over()
        for service in self._router.services():
            service.join()

    def leave_block(self, error: BaseException | None, on_loop: bool = False) -> None:
        """Close at the end of a ``with`` block. `error` is the exception that ended it, if any."""
        try:
            if self._is_broken() and (on_loop or is_interrupt(error)):
                self._stop_if_over()  # An op may still be running, and may need the loop.
            elif is_interrupt(error):
                self._close_after_interrupt()
            else:
                try:
                    self.close()
                except KeyboardInterrupt as interrupt:
                    error = interrupt
                    self._close_after_interrupt()
                    raise
        finally:
            if error is not None:
                report_to_log(self.scheduler, "while another exception left the engine")
        if error is None:
            raise_unreported(self.scheduler)

    async def leave_async_block(self, error: BaseException | None) -> None:
        scheduler = self.scheduler
        waits.refuse_inside_op(scheduler, "close()")

        async def wait_for_all() -> None:
            if not self._is_broken():
                await until_fence(scheduler.fence_for_all())

        try:
            if not is_interrupt(error):
                await wait_for_all()
        except BaseException as interrupt:
            error = interrupt
            raise
        finally:
            try:
                if is_interrupt(error) and not is_interrupt(error, KeyboardInterrupt):
                    scheduler.lock.call_soon(cancel_everything, scheduler)
                    await make_waker().shielded(wait_for_all)
            finally:
                # After Ctrl-C this blocks the loop, so that a second Ctrl-C can interrupt the wait.
                self.leave_block(error, on_loop=True)

    def _close_after_interrupt(self) -> None:
        """Cancel the ops that have not started, and wait only while some op can make progress."""
        self.give_up()  # After this, a second Ctrl-C is enough to end the program.
        if self._wait_aloud("after an interrupt", waits.PAUSE_SECONDS, self._is_at_work):
            self.close()
        else:
            self.abandon()

    def abandon(self) -> None:
        """Close once the ops have finished. This does not wait, as it may run in any finaliser."""
        scheduler = self.scheduler
        if self._is_broken():
            self._when_unlocked(self._close_if_idle)
            return
        if scheduler.closed:
            return
        OPEN_ENGINES[id(self)] = self  # The collector clears weak references before finalising.
        if scheduler.inline_runner is not None:
            scheduler.lock.call_soon(scheduler.inline_runner.drain_on_drop)
        fence = scheduler.fence_for_all()
        try:
            scheduler.accept(fence, this_thread())
        except Exception:
            if not self._is_broken():
                raise
            self._when_unlocked(self._close_if_idle)
        else:
            call_when_done(fence, self._close_after_callbacks)
            self._when_unlocked(self._blas_cap.keep_only_for_workers)

    def _when_unlocked(self, work: Callable[[], None]) -> None:
        """Call `work` now, or after the unlock if this is a finaliser that runs under a lock."""
        thread = this_thread()
        if thread.lock is None:
            work()
        else:
            thread.defer_past_callbacks(self.scheduler.lock, work)

    def _close_after_callbacks(self) -> None:
        """Close after the current callback, since the engine is not idle until it has returned."""
        this_thread().defer_past_callbacks(self.scheduler.lock, self._close_if_idle)

    def _close_if_idle(self) -> None:
        if self._is_broken() or self.scheduler.lock.call(self.scheduler.close_if_idle):
            self._stop_if_over()
            self.log_unreported("never reported, and its engine is gone")
        else:
            self.abandon()

    def _is_broken(self) -> bool:
        return self.scheduler.lock.error is not None

    def _stop_if_over(self) -> None:
        if self._is_broken():
            self.scheduler.closed = True
        if self.scheduler.closed and this_thread().lock is None:
            raise_if_any(retry_on_interrupt(self._stop))

    def _stop(self) -> None:
        for service in self._router.services():
            service.stop()
        self._blas_cap.lift()
        self._router.release_memory()
        # A broken engine stays listed, so that its failures can still be logged at exit.
        if not self._is_broken():
            OPEN_ENGINES.pop(id(self), None)

    def _is_at_work(self) -> bool:
        return any(
            op.phase.is_queued
            or op.phase.is_in_flight
            or (op.phase.is_in_function and not op.awaited())
            for op in self.scheduler.lock.read(self.scheduler.graph.ops)
        )

    def _wait_aloud(self, when: str, patience: float, keep_waiting: Callable[[], bool]) -> bool:
        """Wait for all ops, and log them if they stall. Return whether they finished."""
        scheduler = self.scheduler
        has_warned = False
        fence = scheduler.fence_for_all()
        try:
            scheduler.accept(fence, this_thread())
            while True:
                progress = scheduler.counters.progress()
                if waits.block(scheduler, fence, patience):
                    return True
                if scheduler.counters.progress() != progress:
                    continue
                stuck = scheduler.lock.read(describe_all, scheduler, True)
                if not keep_waiting():
                    LOGGER.warning("giving up %s on %s", when, stuck)
                    return False
                if not has_warned:
                    LOGGER.warning("still waiting %s (Ctrl-C gives up) for %s", when, stuck)
                    waits.collect_lost_callbacks(scheduler)
                    has_warned = True
        except Exception:
            if not self._is_broken():  # The error that broke an engine has been logged.
                raise
            return False

    def finish_at_exit(self, interrupted: bool) -> None:
        scheduler = self.scheduler
        if self._has_given_up or not (scheduler.epochs.open.unfinished or scheduler.fence_hook):
            return
        if interrupted:
            self._close_after_interrupt()
        else:
            self._wait_aloud("at exit", _EXIT_STALL_SECONDS, lambda: True)

    def close_at_exit(self) -> None:
        scheduler = self.scheduler
        if self._has_given_up or self._is_broken():
            scheduler.closed = True  # A later push is then refused, and not lost.
        elif scheduler.lock.call(scheduler.close_if_idle):
            self.close()

    def give_up(self) -> None:
        self._has_given_up = True
        self.scheduler.lock.call_soon(cancel_everything, self.scheduler)

    def log_unreported(self, why: str = _AT_EXIT) -> None:
        if (observer := self.scheduler.observer) is not None:
            observer.lost(len(self.scheduler.unreported.failures))
        self.scheduler.lock.log_break()
        report_to_log(self.scheduler, why)

    def after_fork_in_child(self) -> None:
        # The parent's objects are kept, as their finalisers might remove files that it still uses.
        if not self._is_broken():
            _inherited.append(reset_after_fork(self.scheduler))
        _inherited.append(self._router.after_fork())
