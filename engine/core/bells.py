"""Wakes a trio or asyncio task from any thread."""

from __future__ import annotations

import sys
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import cache
from typing import Any


def in_trio() -> bool:
    # Asked first, since in guest mode asyncio is running too.
    trio = sys.modules.get("trio")
    return trio is not None and trio.lowlevel.in_trio_task()


def current_task() -> object:
    """Of trio or asyncio, or None."""
    if in_trio():
        return sys.modules["trio"].lowlevel.current_task()
    asyncio = sys.modules.get("asyncio")
    return asyncio and asyncio._get_running_loop() and asyncio.current_task()


class Mailbox:
    """Calls functions on one trio loop. A burst of them wakes the loop only once."""

    def __init__(self) -> None:
        self._trio = sys.modules["trio"]
        self._token = self._trio.lowlevel.current_trio_token()
        self._calls: deque[Callable[[], object]] = deque()
        self._is_due = False

    def post(self, fn: Callable[[], object]) -> bool:
        """From any thread. Returns False if the loop is known to have finished."""
        self._calls.append(fn)
        if not self._is_due:
            self._is_due = True
            try:
                self._token.run_sync_soon(self._deliver)
            except BaseException as error:
                self._is_due = False
                if not isinstance(error, self._trio.RunFinishedError):
                    # On Python 3.14, Ctrl-C can leave trio's re-entry lock held for good.
                    with suppress(AttributeError, RuntimeError):
                        self._token._reentry_queue.lock.release()
                    raise
                self._calls.clear()
                return False
        return True

    def _deliver(self) -> None:
        self._is_due = False  # first, so that a later post is either seen here or wakes us again
        for _ in range(len(self._calls)):
            self._calls.popleft()()


@cache
def _mailboxes() -> Any:
    return sys.modules["trio"].lowlevel.RunVar("depengine.mailbox", None)


def this_loops_mailbox() -> Mailbox:
    mailbox: Mailbox | None = _mailboxes().get()
    if mailbox is None:
        _mailboxes().set(mailbox := Mailbox())
    return mailbox


class TrioBell:
    def __init__(self) -> None:
        self._trio = sys.modules["trio"]
        self._mailbox = this_loops_mailbox()
        self._sleeper: object = None

    def ring(self) -> None:
        self._mailbox.post(self._wake)

    def _wake(self) -> None:
        sleeper, self._sleeper = self._sleeper, None
        if sleeper is not None:
            self._trio.lowlevel.reschedule(sleeper)

    def _abort(self, raise_cancel: object) -> object:
        self._sleeper = None
        return self._trio.lowlevel.Abort.SUCCEEDED

    def wait(self) -> Awaitable[object]:
        """Until the next ring. Do not yield between looking at what it signals and this."""
        self._sleeper = self._trio.lowlevel.current_task()
        return self._trio.lowlevel.wait_task_rescheduled(self._abort)  # type: ignore[no-any-return]

    async def checkpoint(self) -> None:
        await self._trio.lowlevel.checkpoint()

    async def shielded(self, fn: Callable[[], Awaitable[object]]) -> None:
        with self._trio.CancelScope(shield=True):
            await fn()


class AsyncioBell:
    def __init__(self) -> None:
        import asyncio

        self._asyncio = asyncio
        self._loop = asyncio.get_running_loop()
        self._rung = asyncio.Event()

    def ring(self) -> None:
        with suppress(RuntimeError):  # the loop has closed
            self._loop.call_soon_threadsafe(self._rung.set)

    async def wait(self) -> None:
        await self._rung.wait()
        self._rung.clear()

    async def checkpoint(self) -> None:
        await self._asyncio.sleep(0)

    async def shielded(self, fn: Callable[[], Awaitable[object]]) -> None:
        """A cancellation that comes meanwhile is raised afterwards."""
        task, cancellation = self._asyncio.ensure_future(fn()), None
        while not task.done():
            try:
                await self._asyncio.wait([task])
            except self._asyncio.CancelledError as error:
                cancellation = error
        task.result()
        if cancellation is not None:
            raise cancellation


def make_bell() -> TrioBell | AsyncioBell:
    return TrioBell() if in_trio() else AsyncioBell()
