"""Wakes a trio or asyncio task from any thread."""

from __future__ import annotations

import sys
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import cache
from typing import Any

from ..runtime.private import release_trio_entry_lock


def in_trio() -> bool:
    """Whether a trio task is running. Ask this first, since in guest mode asyncio runs too."""
    # A library that is missing, or in the middle of its import, is not running.
    lowlevel = getattr(sys.modules.get("trio"), "lowlevel", None)
    return bool(getattr(lowlevel, "in_trio_task", bool)())


def current_task() -> object:
    """Return the running task of trio or asyncio, or None."""
    if in_trio():
        return sys.modules["trio"].lowlevel.current_task()
    try:
        return sys.modules["asyncio"].current_task()
    except (KeyError, AttributeError, RuntimeError):
        return None


class EntryQueue:
    """Calls functions on one trio loop. A burst of calls wakes the loop only once."""

    def __init__(self) -> None:
        self._trio = sys.modules["trio"]
        self._token = self._trio.lowlevel.current_trio_token()
        self._calls: deque[Callable[[], object]] = deque()
        self._is_due = False

    def call_soon(self, fn: Callable[[], object]) -> bool:
        """Have the loop call `fn`, from any thread. Return False if the loop has finished."""
        self._calls.append(fn)
        if not self._is_due:
            self._is_due = True
            try:
                self._token.run_sync_soon(self._deliver)
            except BaseException as error:
                self._is_due = False
                if not isinstance(error, self._trio.RunFinishedError):
                    release_trio_entry_lock(self._token)
                    raise
                self._calls.clear()
                return False
        return True

    def _deliver(self) -> None:
        self._is_due = False  # A later call is then either seen below, or wakes the loop again.
        for _ in range(len(self._calls)):
            self._calls.popleft()()


@cache
def _entry_queues() -> Any:
    return sys.modules["trio"].lowlevel.RunVar("depengine.entry_queue", None)


def current_entry_queue() -> EntryQueue:
    queue: EntryQueue | None = _entry_queues().get()
    if queue is None:
        _entry_queues().set(queue := EntryQueue())
    return queue


class TrioWaker:
    def __init__(self) -> None:
        self._trio = sys.modules["trio"]
        self._queue = current_entry_queue()
        self._sleeper: object = None
        self.loop = id(self._queue)

    def wake(self) -> None:
        self._queue.call_soon(self._reschedule)

    def _reschedule(self) -> None:
        sleeper, self._sleeper = self._sleeper, None
        if sleeper is not None:
            self._trio.lowlevel.reschedule(sleeper)

    def _abort(self, raise_cancel: object) -> object:
        self._sleeper = None
        return self._trio.lowlevel.Abort.SUCCEEDED

    def wait(self) -> Awaitable[object]:
        """Sleep until the next wake-up.

        An earlier wake-up is not remembered, so do not yield between testing the condition and
        this.
        """
        self._sleeper = self._trio.lowlevel.current_task()
        return self._trio.lowlevel.wait_task_rescheduled(self._abort)  # type: ignore[no-any-return]

    async def checkpoint(self) -> None:
        await self._trio.lowlevel.checkpoint()

    async def shielded(self, fn: Callable[[], Awaitable[object]]) -> None:
        with self._trio.CancelScope(shield=True):
            await fn()


class AsyncioWaker:
    def __init__(self) -> None:
        import asyncio

        self._asyncio = asyncio
        self._loop = asyncio.get_running_loop()
        self._woken = asyncio.Event()
        self.loop = id(self._loop)

    def wake(self) -> None:
        with suppress(RuntimeError):  # The loop has closed.
            self._loop.call_soon_threadsafe(self._woken.set)

    async def wait(self) -> None:
        await self._woken.wait()
        self._woken.clear()

    async def checkpoint(self) -> None:
        await self._asyncio.sleep(0)

    async def shielded(self, fn: Callable[[], Awaitable[object]]) -> None:
        """Run `fn` to its end, and only then raise any cancellation that came meanwhile."""
        task, cancellation = self._asyncio.ensure_future(fn()), None
        while not task.done():
            try:
                await self._asyncio.wait([task])
            except self._asyncio.CancelledError as error:
                cancellation = error
        task.result()
        if cancellation is not None:
            raise cancellation


def make_waker() -> TrioWaker | AsyncioWaker:
    return TrioWaker() if in_trio() else AsyncioWaker()
