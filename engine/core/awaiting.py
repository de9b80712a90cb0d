"""Waits for an op from trio or asyncio, with no thread and no polling."""

from __future__ import annotations

import sys
from contextlib import suppress
from typing import TYPE_CHECKING

from . import waits
from .lock import this_thread
from .seams import Waiter

if TYPE_CHECKING:
    from .node import OpNode


class _TrioBell:
    def __init__(self) -> None:
        import trio

        self._trio = trio
        self._token = trio.lowlevel.current_trio_token()
        self._rung = trio.Event()

    def ring(self) -> None:
        with suppress(self._trio.RunFinishedError):
            self._token.run_sync_soon(lambda: self._rung.set())

    async def wait(self) -> None:
        await self._rung.wait()
        self._rung = self._trio.Event()

    async def checkpoint(self) -> None:
        await self._trio.lowlevel.checkpoint()


class _AsyncioBell:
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


def _make_bell() -> _TrioBell | _AsyncioBell:
    # trio first, since in guest mode asyncio is running too.
    trio = sys.modules.get("trio")
    return _TrioBell() if trio and trio.lowlevel.in_trio_task() else _AsyncioBell()


async def until_done(op: OpNode) -> None:
    """A checkpoint, even if `op` is done. Cancelling it leaves the op alone."""
    bell = _make_bell()
    if op.done:
        await bell.checkpoint()
        return
    scheduler = op.scheduler
    thread = this_thread()
    waiter = Waiter(op, bell.ring)
    try:
        waits.begin(scheduler, waiter, thread)
        if waiter.over:
            await bell.checkpoint()
        while not waiter.over:
            waiter.stalled = True  # there is no timer here to find that out
            if scheduler.host_lane.run_for(waiter, thread):
                await bell.checkpoint()
            else:
                await bell.wait()
    finally:
        waits.end(scheduler, waiter, thread)
