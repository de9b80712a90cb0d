"""Groups: the ops of one block, waited for and cancelled together."""

from __future__ import annotations

from typing import TYPE_CHECKING, Self

from ..ctx.errors import EngineError
from .aio.awaiting import until_fence
from .aio.wakers import make_waker
from .core.cancelling import cancel_group
from .core.failures import by_push_order
from .core.groups import (
    ENTERED_GROUPS,
    GroupFence,
    GroupState,
    innermost_group,
    leave_group,
    open_group_of,
)
from .core.reports import report, report_to_log
from .core.thread_state import this_thread
from .core.waits import wait_for_fence
from .runtime.cpython import require_stack

if TYPE_CHECKING:
    from .aio.loops import Loops
    from .core.scheduler import Scheduler


class Group:
    """The ops of one block, which are waited for and cancelled together.

    Make a group with ``engine.group()``, and enter it once with ``with`` or ``async with``.
    """

    __module__ = "depengine"

    def __init__(self, scheduler: Scheduler, loops: Loops) -> None:
        self._scheduler = scheduler
        self._loops = loops
        self._state: GroupState | None = None

    def cancel(self) -> None:
        """Cancel the group's ops that have not started, and ask the running ones to stop.

        Ops that join the group later are cancelled too. Raise `EngineError` if the group has not
        been entered.
        """
        if self._state is None:
            raise EngineError("a group can be cancelled only once it has been entered")
        require_stack()
        self._scheduler.lock.call_soon(cancel_group, self._scheduler, self._state)

    def __enter__(self) -> Self:
        self._open(GroupState(self._scheduler, innermost_group(self._scheduler)))
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        try:
            if error is None:
                try:
                    self._wait()
                    return
                except BaseException as interrupt:
                    error = interrupt
                    self.cancel()
                    self._wait()
                    raise
            self.cancel()
            self._wait()
        finally:
            self._leave(error)

    async def __aenter__(self) -> Self:
        self._open(self._loops.new_async_group(innermost_group(self._scheduler)))
        self._scheduler.lock.read(self._loops.count_in, this_thread())
        return self

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        try:
            if error is None:
                try:
                    await self._await()
                    return
                except BaseException as interrupt:
                    error = interrupt
                    self.cancel()
                    await make_waker().shielded(self._await)
                    raise
            self.cancel()
            await make_waker().shielded(self._await)
        finally:
            self._scheduler.lock.read(self._loops.count_out, this_thread())
            self._leave(error)

    def __repr__(self) -> str:
        ops = () if self._state is None else self._scheduler.lock.read(self._state.members)
        return f"<Group, {len(ops)} unfinished>"

    def _open(self, state: GroupState) -> None:
        if self._state is not None:
            raise EngineError("a group can be entered only once; call engine.group() again")
        require_stack()  # Leaving the block will need this much stack too.
        self._state = state
        ENTERED_GROUPS.set((state, ENTERED_GROUPS.get()))

    def _fence(self) -> GroupFence:
        assert self._state is not None
        return GroupFence(self._state)

    def _is_over(self) -> bool:
        assert self._state is not None
        return self._scheduler.lock.call(self._state.close_if_empty)

    def _wait(self) -> None:
        # The hook may have data to fetch even though the ops are done.
        if self._scheduler.fence_hook is not None:
            wait_for_fence(self._fence(), None)
        while not self._is_over():
            wait_for_fence(self._fence(), None)

    async def _await(self) -> None:
        await until_fence(self._fence())
        while not self._is_over():
            await until_fence(self._fence())

    def _leave(self, error: BaseException | None) -> None:
        scheduler, state = self._scheduler, self._state
        assert state is not None
        own = scheduler.lock.read(state.close)
        leave_group(state)
        taken, outside = dict(state.taken), tuple(state.outside)
        state.taken.clear()
        if error is not None:
            report_to_log(scheduler, "while another exception left its group", own)
            return
        # The failure of an open group's op is left for that group to report.
        unowned = tuple(cause for cause in outside if open_group_of(cause) is None)
        failure = report(scheduler, own + unowned)
        if failure is None and taken:
            failure = taken[min(taken, key=by_push_order)]
        if failure is None and outside:
            failure = min(outside, key=by_push_order).dependency_error()
        try:
            if failure is not None:
                raise failure
        finally:
            del failure, taken  # The traceback holds this frame.
