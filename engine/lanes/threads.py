"""Worker threads, started on demand.

Workers are *active* (awake, and not inside a wait), *waiting* inside an op, or *idle* on a lock of
their own. An active worker that will look at the queue before it runs anything is *searching*.

No wake-up is lost, because whenever the lock is free and an unpaused queue holds an op, either a
worker is searching or `limit` are active. Everything that could break this (a new op, a searcher
taking one, a worker starting to wait, a pause ending) calls `_recruit` before it unlocks, and a
worker goes idle only after finding the queue empty or paused, or too many workers active.
"""

from __future__ import annotations

import threading
from functools import partial
from typing import TYPE_CHECKING

from ...ctx.errors import EngineError
from ..core.failures import Failure, raised
from ..core.interpreter import spin_until_set
from ..core.lock import Lock, ThreadState, this_thread
from ..core.node import OpNode
from ..core.ready import ReadyQueue
from ..core.scheduler import Scheduler
from ..core.shelter import NoThreadError, run_sheltered
from .host import HostLane

if TYPE_CHECKING:
    from collections.abc import Callable

# Searchers recruit more if they leave work behind. Waking all at once makes them fight for the GIL.
_MOST_SEARCHING = 2
# With this many workers waiting inside ops, what they wait for goes first.
_CROWD = 16
# Waking a thread takes tens of µs, so a worker stays awake this long if another may free an op.
_SPIN_NS = 100_000
# It then lets that one enter its op and release the GIL, or it would go to sleep on that instead.
_GRACE_NS = 2_000


class ThreadLane(HostLane):
    def __init__(
        self, scheduler: Scheduler, limit: int, name: str, on_start: Callable[[], object]
    ) -> None:
        HostLane.__init__(self, scheduler)
        self._limit = limit
        self._name = name
        self._on_start = on_start
        self._most_searching = _MOST_SEARCHING
        self._ready = ReadyQueue()
        self._urgent: list[OpNode] = []  # newest first, so that recursion goes depth first
        self._stopping = False
        self._paused = False
        self._rung = bytearray(1)  # ends the spinning; only the bells wake anyone
        self.after_fork()

    def after_fork(self) -> None:
        self._threads: list[threading.Thread] = []
        self._idle: list[threading.Lock] = []
        self._active = 0
        self._searching = 0
        self._waiting = 0

    def describe(self) -> str:
        return self._name.removeprefix("depengine-")

    def count_threads(self) -> int:
        return self._active + self._waiting + len(self._idle)

    def submit(self, op: OpNode, thread: ThreadState) -> None:
        self._ready.add(op)
        if op.urgent:
            self._urgent.append(op)
        self._recruit(thread)

    def promote(self, op: OpNode) -> None:
        op.urgent = True
        if op.queued:
            self._urgent.append(op)

    def set_paused(self, paused: bool, thread: ThreadState) -> None:
        """Leave ready ops in the queue, or take them again. Needs the lock."""
        self._paused = paused
        self._recruit(thread)

    def is_kept_waiting(self) -> bool:
        return self._searching > 0

    def step_aside(self) -> bool:
        self.scheduler.lock.call(self._count_waiting, 1)
        return self._waiting >= _CROWD

    def step_back(self) -> None:
        # At once, even over the limit: the stand-in's op may be waiting for this one to go on.
        self.scheduler.lock.call_soon(self._count_waiting, -1)

    def _count_waiting(self, change: int) -> None:
        self._waiting += change
        self._active -= change
        self._recruit(this_thread())

    def stop(self) -> None:
        self._stopping = True
        self._urgent.clear()
        self._ready = ReadyQueue()  # stale entries would form a cycle that is never collected
        while self._idle:
            self._active += 1
            self._searching += 1
            self._idle.pop().release()

    def join(self) -> None:
        for worker in list(self._threads):
            if worker.is_alive() and worker is not threading.current_thread():
                worker.join()

    def _recruit(self, thread: ThreadState) -> None:
        while (
            self._searching < self._ready.size
            and self._searching < self._most_searching
            and self._active < self._limit
            and not self._paused
        ):
            self._active += 1
            self._searching += 1
            if self._idle:
                self._idle.pop().release()
                self._rung[0] = 1
            else:
                thread.duties.append(self._spawn)

    def _spawn(self) -> None:
        # Ctrl-C can end this with or without a thread. Whoever takes the ticket has the place.
        ticket = threading.Lock()
        try:
            run_sheltered(partial(self._start_worker, ticket))
        except BaseException as error:
            if ticket.acquire(False):
                self.scheduler.lock.call(self._spawn_failed, error)
            if not isinstance(error, NoThreadError):
                raise

    def _start_worker(self, ticket: threading.Lock) -> None:
        worker = threading.Thread(target=self._work, args=(ticket,), name=self._name, daemon=True)
        self.scheduler.lock.call(self._enrol, worker)
        worker.start()

    def _enrol(self, worker: threading.Thread) -> None:
        self._threads = [old for old in self._threads if old.ident is None or old.is_alive()]
        self._threads.append(worker)

    def _spawn_failed(self, cause: BaseException) -> None:
        thread = this_thread()
        refused = isinstance(cause, NoThreadError)
        while refused and self._active == 1 and (op := self._take(None)) is not None:
            error = EngineError(f"no worker thread could be started: {cause}")
            self.scheduler.start(op)
            self.scheduler.finish(op, raised(op, error), thread)
        self._active -= 1
        self._searching -= 1
        if not refused:
            self._recruit(thread)

    def _work(self, ticket: threading.Lock) -> None:
        if not ticket.acquire(False):
            return
        thread = this_thread()
        thread.worker_of = self
        bell = threading.Lock()
        bell.acquire()
        try:
            self._on_start()
        finally:
            self._loop(thread, bell)

    def _loop(self, thread: ThreadState, bell: threading.Lock) -> None:
        lock: Lock = self.scheduler.lock
        op: OpNode | None = None
        failure: Failure | None = None
        searching = True
        while thread.worker_of is self:  # not after a fork inside an op
            parks = False
            lock.acquire(thread)
            try:
                if not searching:
                    self._searching += 1  # so that the first successor wakes nobody
                next_in_bulk = None
                if op is not None:
                    next_in_bulk = op.next_in_bulk
                    self.conclude(op, failure, thread)
                    op = failure = None
                self._searching -= 1
                searching = False
                if not thread.callbacks:  # they may wait for any op, so take none before them
                    if self._active <= self._limit and not self._paused:
                        op = self._take(next_in_bulk)
                    if op is not None:
                        self.begin(op, thread)
                    elif not thread.garbage:  # nor is it idle while finalisers run
                        self._active -= 1
                        if self._stopping or len(self._idle) >= self._limit:
                            return
                        self._idle.append(bell)
                        parks = True
                        self._rung[0] = 0
                self._recruit(thread)
            finally:
                lock.release(thread)
            if op is not None:
                failure = self.run(op, thread)
            elif parks:
                if self._active:
                    spin_until_set(self._rung, _SPIN_NS, _GRACE_NS)
                bell.acquire()
                searching = True

    def _take(self, next_in_bulk: OpNode | None) -> OpNode | None:
        while self._urgent:
            op = self._urgent.pop()
            if op.queued:
                return op
        if next_in_bulk is not None and next_in_bulk.queued:
            first = self._ready.peek()
            assert first is not None
            if first is not next_in_bulk and first.priority <= next_in_bulk.priority:
                return next_in_bulk
        return self._ready.take()
