"""A pool of worker threads, which are started on demand. `sleep` explains their states."""

from __future__ import annotations

import threading
from typing import TYPE_CHECKING

from ...ctx.errors import EngineError
from ..core.errors import LOGGER
from ..core.failures import Failure, raised
from ..core.lock import Lock, ThreadState, this_thread
from ..core.node import OpNode
from ..core.scheduler import Scheduler
from ..runtime.collector import free_dropped_objects
from ..runtime.cpython import IS_ATOMIC
from ..runtime.interrupts import NoThreadError, ThreadSet
from .host import HostExecutor
from .ready import ReadyQueue
from .sleep import Workers
from .teams import Team, Teams

if TYPE_CHECKING:
    from collections.abc import Callable

# With this many workers blocked, the ops that they wait for go first.
_MANY_BLOCKED = 16


class ThreadPool(HostExecutor):
    """It is also a `Service`, and its workers' `BlockingHook`."""

    def __init__(
        self, scheduler: Scheduler, limit: int, name: str, on_start: Callable[[], object]
    ) -> None:
        HostExecutor.__init__(self, scheduler)
        self._name = name
        self._on_start = on_start
        self._ready = ReadyQueue()
        self._urgent: list[OpNode] = []  # The newest goes first, so recursion goes depth first.
        self._is_stopping = self._is_paused = False
        self._teams: Teams | None = None  # It exists only while there are any.
        self.workers = Workers(limit)
        self._threads = ThreadSet(name)

    def describe(self) -> str:
        return self._name.removeprefix("depengine-")

    def submit(self, op: OpNode) -> None:
        self._ready.add(op)
        if op.run is not None and op.run.is_urgent:
            self._urgent.append(op)
        self._wake_workers()

    def promote(self, op: OpNode) -> None:
        self._urgent.append(op)

    def offer(self, team: Team, place: int) -> None:
        """Give workers to an open team, whose op has this place in push order. This needs the lock.

        The caller is a worker that is ending the op's function, and will wake the others.
        """
        if self._teams is None:
            self._teams = Teams()
        self._teams.add(team, place)

    def set_paused(self, is_paused: bool) -> None:
        """Leave ready ops in the queue, or take them again. This needs the lock."""
        self._is_paused = is_paused
        self._wake_workers()

    def mark_blocked(self) -> bool:
        self.scheduler.lock.call_soon(self._set_blocked, True)
        return self.workers.blocked >= _MANY_BLOCKED

    def mark_unblocked(self) -> None:
        # It goes on even over the limit, as its replacement's op may be waiting for it to.
        self.scheduler.lock.call_soon(self._set_blocked, False)

    def _set_blocked(self, is_blocked: bool) -> None:
        thread = self.scheduler.lock.held_by()
        change, thread.is_blocked = is_blocked - thread.is_blocked, is_blocked
        self.workers.blocked += change
        self.workers.active -= change
        self._wake_workers()

    def stop(self) -> None:
        self.scheduler.lock.read(self._stop)

    def _stop(self) -> None:
        self._is_stopping = True
        self._urgent.clear()
        self._ready = ReadyQueue()  # Stale entries would form a cycle that is never collected.
        self.workers.wake_all()
        if self._teams is not None:
            self._teams.share_out(self.workers.limit + 1)

    def join(self) -> None:
        self._threads.join()

    def after_fork(self) -> None:
        self._teams = None
        self.workers = Workers(self.workers.limit)
        self._threads = ThreadSet(self._name)

    def count_threads(self) -> int:
        is_broken = self.scheduler.lock.error is not None  # Then the counts are no longer kept.
        return self._threads.count() if is_broken else self.workers.count()

    def _wake_workers(self) -> None:
        if not self._is_paused:
            queued = self._ready.size if self._teams is None else self._share_with_teams()
            for _ in range(self.workers.wake_workers(queued)):
                self.scheduler.lock.defer(self._start_worker)

    def _share_with_teams(self) -> int:
        """Tell the teams whether to yield, and count the ops and seats that wait for a worker."""
        teams: Teams = self._teams  # type: ignore[assignment]
        workers: Workers = self.workers
        queued = self._ready.size + teams.vacancies()
        teams.share_out(queued - workers.searching - max(workers.limit - workers.active, 0))
        if not teams.members:
            self._teams = None
        return queued

    def _start_worker(self) -> BaseException | None:
        lock = self.scheduler.lock
        try:
            return self._threads.start(lock.guard, self._work)
        except NoThreadError as error:
            return lock.update(self._fail_unserved, f"no worker thread could be started: {error}")

    def _fail_unserved(self, reason: str) -> None:
        while self.workers.active == 1 and (op := self._take(None)) is not None:
            self.scheduler.start(op)
            self.scheduler.finish(op, raised(op.spec, EngineError(reason)))
        while self.workers.active == 1 and (team := self._choose_team()) is not None:
            team.abort(reason)
        self.workers.active -= 1
        self.workers.searching -= 1

    def _work(self) -> None:
        thread = this_thread()
        thread.blocking_hook = self
        waker = threading.Lock()
        waker.acquire()
        try:
            self._on_start()
        except Exception:
            LOGGER.exception("a worker could not be set up")
        self._loop(thread, waker)

    def _loop(self, thread: ThreadState, waker: threading.Lock) -> None:
        """Each turn ends one op and begins the next under a single hold of the lock."""
        lock: Lock = self.scheduler.lock
        workers: Workers = self.workers
        op: OpNode | None = None
        failure: Failure | None = None
        team: Team | None = None
        seat, is_searching = 0, True
        # A fork inside an op leaves the child's thread without its hook.
        while thread.blocking_hook is self and lock.acquire(thread):
            if thread.is_blocked:  # An error has cut the end of a wait short.
                self._set_blocked(False)
            if not is_searching:
                workers.searching += 1  # So the op's first successor wakes nobody.
            next_in_bulk = None if op is None or op.bulk is None else op.bulk.next
            if op is not None:
                self.end(op, failure, thread)
            elif team is not None:
                self._teams.leave(team, seat, self.scheduler.graph.pushes)  # type: ignore[union-attr]
            workers.searching -= 1
            op = failure = team = None
            is_idle = is_searching = False
            # Callbacks may wait for any op, so none is taken before they have run.
            if not (thread.has_deferred and thread.callbacks):
                team = None if self._teams is None else self._choose_team()
                if team is None:
                    op = self._take(next_in_bulk)
                    is_idle = op is None and not thread.garbage  # Finalisers may wait too.
            if op is not None:
                self.begin(op, thread)
            elif team is not None:
                seat = self._teams.join(team, thread)  # type: ignore[union-attr]
            elif is_idle:
                workers.active -= 1
                is_searching = not self._is_stopping and workers.become_idle(waker)
            self._wake_workers()
            lock.release(thread)
            if not (IS_ATOMIC or is_idle):
                free_dropped_objects()  # A worker whose ops are all in C runs no other Python.
            if op is not None:
                failure = self.run(op, thread)
            elif team is not None:
                team.work(seat, thread)
            elif is_searching:
                workers.sleep(waker)
            elif is_idle:
                return

    def _choose_team(self) -> Team | None:
        if self._teams is None or self.workers.active > self.workers.limit:
            return None
        return self._teams.choose(self._ready.peek())

    def _take(self, next_in_bulk: OpNode | None) -> OpNode | None:
        if self._is_paused or self.workers.active > self.workers.limit:
            return None
        while self._urgent:
            op = self._urgent.pop()
            if op.phase.is_queued:
                return op
        if next_in_bulk is not None and next_in_bulk.phase.is_queued:
            first = self._ready.peek()
            assert first is not None
            if first is not next_in_bulk and first.spec.priority <= next_in_bulk.spec.priority:
                return next_in_bulk
        return self._ready.take()
