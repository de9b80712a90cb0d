"""How one engine ends: closed, interrupted, dropped, at exit, or left behind by a fork."""

from __future__ import annotations

import weakref
from typing import TYPE_CHECKING

from .core import awaiting, waits
from .core.bells import make_bell
from .core.cancelling import cancel_everything, cancel_pending
from .core.describe import describe_all
from .core.errors import LOGGER
from .core.forking import disown
from .core.lock import this_thread
from .core.node import FenceNode

if TYPE_CHECKING:
    from collections.abc import Callable

    from .blas import BlasCap
    from .core.scheduler import Scheduler
    from .lanes.routing import Router

_EXIT_STALL_SECONDS = 3.0
_AT_EXIT = "never reported before the program ended; end it with de.wait() to have this raised"

_open: weakref.WeakValueDictionary[int, Lifecycle] = weakref.WeakValueDictionary()
_inherited: list[object] = []


class Lifecycle:
    def __init__(self, scheduler: Scheduler, router: Router, blas_cap: BlasCap) -> None:
        self._scheduler = scheduler
        self._router = router
        self._blas_cap = blas_cap
        self._given_up = False  # on the unfinished ops, after Ctrl-C
        _open[id(self)] = self

    def close(self, cancel: bool = False) -> None:
        """Wait for all, and end the threads. Failures are left for the caller to report."""
        scheduler = self._scheduler
        waits.refuse_inside_op(scheduler, "close()")
        if cancel:
            scheduler.lock.call(cancel_pending, scheduler)
        try:
            if scheduler.fence_lane is not None and not scheduler.closed:
                waits.wait_for_fence(FenceNode(scheduler, True, False), None)
            while not scheduler.lock.call(self._try_to_stop):
                waits.wait_for_fence(FenceNode(scheduler, True, False), None)
                scheduler.closing = True  # or another thread could keep it open for ever
        finally:
            scheduler.closing = False
        self._clean_up()
        for lane in self._router.lanes():
            lane.join()

    def leave_block(self, error: BaseException | None) -> None:
        """Close at the end of a ``with`` block, which `error` may be leaving."""
        try:
            if is_interrupt(error):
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
                waits.report_to_log(self._scheduler, "while another exception left the engine")
        if error is None:
            waits.raise_unreported(self._scheduler)

    async def leave_async_block(self, error: BaseException | None) -> None:
        waits.refuse_inside_op(self._scheduler, "close()")
        scheduler = self._scheduler

        async def wait_for_all() -> None:
            await awaiting.until_fence(FenceNode(scheduler, True, False))

        try:
            if not is_interrupt(error):
                await wait_for_all()
        except BaseException as interrupt:
            error = interrupt
            raise
        finally:
            try:
                if is_interrupt(error) and not is_interrupt(error, KeyboardInterrupt):
                    scheduler.lock.call(cancel_everything, scheduler)
                    await make_bell().shielded(wait_for_all)
            finally:
                # After Ctrl-C this blocks the loop, so that a second one can reach it.
                self.leave_block(error)

    def _close_after_interrupt(self) -> None:
        """Cancel what has not started, and wait only while some op is visibly at work."""
        scheduler = self._scheduler
        self._given_up = True  # so that a second Ctrl-C is the last one needed
        scheduler.lock.call(cancel_everything, scheduler)
        if self._wait_aloud("after an interrupt", waits.PAUSE_SECONDS, self._is_at_work):
            self.close()
        else:
            self.abandon()

    def abandon(self) -> None:
        """Close once the ops have finished, without waiting: this may run in any finaliser."""
        scheduler = self._scheduler
        if scheduler.closed:
            return
        _open[id(self)] = self  # the collector clears weak references before it calls finalisers
        fence = FenceNode(scheduler, True, False)
        fence.callbacks = [lambda: this_thread().backlog.append(self._close_if_idle)]
        scheduler.lock.call_soon(scheduler.host_lane.orphan)
        scheduler.accept(fence, this_thread())

    def _close_if_idle(self) -> None:
        if self._scheduler.lock.call(self._try_to_stop):
            self._clean_up()
            self.log_unreported("never reported, and its engine is gone")
        else:
            self.abandon()

    def _try_to_stop(self) -> bool:
        scheduler = self._scheduler
        if scheduler.epochs.open.unfinished:
            return False
        scheduler.closed = True
        for lane in self._router.lanes():
            lane.stop()
        return True

    def _clean_up(self) -> None:
        self._blas_cap.lift()
        self._router.release_memory()
        _open.pop(id(self), None)

    def _is_at_work(self) -> bool:
        ops = self._scheduler.lock.call(self._scheduler.graph.ops)
        return any(
            op.queued or (op.in_function and not op.awaiting) or (op.job and op.job.in_flight)
            for op in ops
        )

    def _wait_aloud(self, when: str, patience: float, keep_waiting: Callable[[], bool]) -> bool:
        """Wait for all, naming the ops if they stall. Returns whether they finished."""
        scheduler = self._scheduler
        warned = False
        fence = FenceNode(scheduler, True, False)
        scheduler.accept(fence, this_thread())
        while True:
            progress = scheduler.tally.progress()
            if waits.block(scheduler, fence, patience):
                return True
            if scheduler.tally.progress() != progress:
                continue
            stuck = scheduler.lock.call(describe_all, scheduler, True)
            if not keep_waiting():
                LOGGER.warning("giving up %s on %s", when, stuck)
                return False
            if not warned:
                LOGGER.warning("still waiting %s (Ctrl-C gives up) for %s", when, stuck)
                waits.collect_lost_callbacks(scheduler)
                warned = True

    def finish_at_exit(self, interrupted: bool) -> None:
        scheduler = self._scheduler
        if self._given_up or not (scheduler.epochs.open.unfinished or scheduler.fence_lane):
            return
        if interrupted:
            self._close_after_interrupt()
        else:
            self._wait_aloud("at exit", _EXIT_STALL_SECONDS, lambda: True)

    def close_at_exit(self) -> None:
        if not self._given_up and self._scheduler.lock.call(self._try_to_stop):
            self.close()

    def is_closed(self) -> bool:
        return self._scheduler.closed

    def give_up(self) -> None:
        self._given_up = True
        self._scheduler.lock.call(cancel_everything, self._scheduler)

    def log_unreported(self, why: str = _AT_EXIT) -> None:
        scheduler = self._scheduler
        if (observer := scheduler.observer) is not None:
            observer.lost(len(scheduler.ledger.unreported))
        waits.report_to_log(scheduler, why)

    def freeze(self) -> None:
        self._scheduler.lock.freeze()

    def thaw(self) -> None:
        self._scheduler.lock.thaw()

    def start_afresh(self) -> None:
        # The parent's objects are kept: their finalisers might remove files that it still uses.
        _inherited.append(disown(self._scheduler))
        _inherited.append(self._router.after_fork())


def is_interrupt(error: BaseException | None, kind: type[BaseException] = BaseException) -> bool:
    """Ctrl-C, also as an event loop delivers it: in a group, or by cancelling the task."""
    if isinstance(error, BaseExceptionGroup):
        return any(is_interrupt(part, kind) for part in error.exceptions)
    return isinstance(error, kind) and not isinstance(error, (Exception, SystemExit, GeneratorExit))


def open_engines() -> list[Lifecycle]:
    return [lifecycle for ref in _open.valuerefs() if (lifecycle := ref()) is not None]
