"""The methods of `Engine` that wait for ops. They are in a base class so that they are compiled."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ..ctx.errors import EngineError
from .arrays.regions import Regions
from .core.access import READ
from .core.fences import Fence, TargetFence
from .core.lock import raise_if_any
from .core.reports import error_of, raise_unreported
from .core.scheduler import Scheduler
from .core.targets import Declaration
from .core.waits import check_timeout, refuse_inside_op, wait_for_fence
from .progress.counts import AllOps, NeededOps
from .progress.polling import showing_progress

if TYPE_CHECKING:
    from collections.abc import Callable

    from .core.scheduler import Sink

_WAITED_FOR = Declaration("target", READ)


class WaitMethods:
    """Each wait makes a fence, blocks until the fence is done, and raises the fence's failure."""

    def __init__(self, scheduler: Scheduler, regions: Regions) -> None:
        self._scheduler, self._regions = scheduler, regions
        # The first capture sets this, so that other programs do not pay for the search.
        self._find_sink: Callable[[Scheduler], Sink | None] | None = None

    def wait_for_var(self, target: Any, timeout: float | None = None) -> None:
        """Wait for the writes of `target` that have been pushed so far.

        If a write has failed, raise its exception, or `DependencyError` if an earlier wait has
        raised that exception. Raise `TimeoutError` after `timeout` seconds, and `DeadlockError` if
        the wait could never end.
        """
        _wait_and_raise(self._new_fence((target,), False), timeout)

    def wait_to_write(self, target: Any, timeout: float | None = None) -> None:
        """Wait for the reads and the writes of `target` that have been pushed so far.

        This raises the same exceptions as `wait_for_var`.
        """
        _wait_and_raise(self._new_fence((target,), True), timeout)

    def wait_for_all(self, timeout: float | None = None, *, progress: bool = False) -> None:
        """Wait for the ops that have been pushed so far, and for the ops that they push.

        With `progress`, show a bar with the ops done, their rate and the time left.

        Raise the earliest failure that no wait has reported, and log any others. Raise
        `TimeoutError` after `timeout` seconds, and `DeadlockError` inside an op of this engine.
        """
        refuse_inside_op(self._scheduler, "wait_for_all()")
        fence = self._new_fence((), False)
        if progress:
            check_timeout(timeout)
            with showing_progress(AllOps(self._scheduler)):
                wait_for_fence(fence, timeout)
        else:
            wait_for_fence(fence, timeout)
        raise_if_any(self._regions.sweep())
        raise_unreported(self._scheduler)

    def _count_needed(self, target: Any, count: NeededOps) -> None:
        """Add the ops that `wait_to_write` would wait for to a progress bar's count."""
        count.add(self._new_fence((target,), True))

    def _new_fence(self, targets: tuple[Any, ...], waits_for_readers: bool) -> Fence:
        self._refuse_in_capture("a wait or fence")
        if not targets:
            return self._scheduler.fence_for_all()
        fence = TargetFence(self._scheduler, waits_for_readers)
        for target in targets:
            _WAITED_FOR.add(fence, self._regions, target)
        return fence

    def _refuse_in_capture(self, what: str) -> None:
        if self._find_sink is not None and self._find_sink(self._scheduler) is not None:
            raise EngineError(f"{what} cannot be captured: the ops before it have not been pushed")


def _wait_and_raise(fence: Fence, timeout: float | None) -> None:
    wait_for_fence(fence, timeout)
    if fence.failures:
        raise_if_any(error_of(fence))
