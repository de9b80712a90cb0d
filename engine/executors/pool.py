"""A pool of worker threads, which are started on demand. `sleep` explains their states."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ...ctx.errors import EngineError
from ..core.errors import LOGGER
from ..core.failures import Failure, raised
from ..core.lock import Lock
from ..core.node import OpNode
from ..core.scheduler import Scheduler
from ..core.thread_state import ThreadState, this_thread
from ..runtime.collector import free_dropped_objects
from ..runtime.cpython import IS_ATOMIC
from ..runtime.interrupts import NoThreadError, ThreadSet
from ..runtime.waker import Waker, clock_ns
from .durations import Durations
from .host import HostExecutor
from .ready import ReadyQueue
from .sleep import Workers
from .teams import Team, Teams

if TYPE_CHECKING:
    from collections.abc import Callable

# With this many workers blocked, the ops that they wait for go first.
_MANY_BLOCKED = 16
_YIELD_SECONDS = 1e-5  # After a shorter pause, a pusher would take the GIL straight back.
_CATCH_UP_SECONDS = 0.005  # A thread may have to wait as long for the GIL in any case.


class Worker:
    """What one worker is doing in its current *turn*, which is one pass of `ThreadPool._loop`.

    Only the worker's own thread touches this.
    """

    def __init__(self, thread: ThreadState) -> None:
        self.thread = thread
        self.waker = Waker()
        self.is_searching = True  # The worker is counted as searching, or will be once it is woken.
        self.op: OpNode | None = None
        self.failure: Failure | None = None
        self.is_timed = False
        self.duration = 0  # The op took this many nanoseconds, if it was timed.
        self.pushes = 0  # The engine had had this many pushes when the op began.
        self.team: Team | None = None
        self.seat = 0
        self.napping: Waker | None = None
        self.started = 0  # The pool had started this many ops when the nap began.


class ThreadPool(HostExecutor):
    """An executor with worker threads. It is also a `Service`, and its workers' `BlockingHook`."""

    def __init__(
        self, scheduler: Scheduler, limit: int, name: str, on_start: Callable[[], object]
    ) -> None:
        HostExecutor.__init__(self, scheduler)
        self._name = name
        self._on_start = on_start
        self._ready = ReadyQueue()
        self._urgent: list[OpNode] = []  # The newest goes first, so recursion goes depth first.
        self._is_stopping = self._is_paused = False
        self._teams: Teams | None = None  # This is None while the pool has no team.
        self._durations = Durations()
        self._started = 0
        self._pushers: list[Waker] = []  # These pushers wait for the primary to catch up.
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
        """Give workers to an open team, whose op has the seq `place`. This needs the lock.

        The caller must be a worker that is ending the op's function. `_loop` then wakes the others.
        """
        if self._teams is None:
            self._teams = Teams()
        self._teams.add(team, place)
        self.workers.set_primary(None)  # A team needs all the workers that it can get.

    def set_paused(self, is_paused: bool) -> None:
        """Leave ready ops in the queue, or take them again. This needs the lock."""
        self._is_paused = is_paused
        self._wake_workers()

    def let_catch_up(self, thread: ThreadState) -> None:
        """Pause a pusher while short ops run, so that their records are still in the CPU's cache.

        Under the GIL the ops could not run beside the pusher anyway. Call this without the lock.
        """
        if not (self.workers.searching or self.workers.has_primary):
            return
        waker = Waker()
        if not (IS_ATOMIC and self.scheduler.may_block(thread)):
            waker.wait(0, _YIELD_SECONDS)
            return
        started = self._started
        self.scheduler.lock.call_soon(self._add_pusher, waker)
        if not waker.wait(0, _CATCH_UP_SECONDS):
            self.scheduler.lock.call_soon(self._give_up_on_primary, started)

    def _add_pusher(self, waker: Waker) -> None:
        if self.workers.searching or self.workers.has_primary:
            self._pushers.append(waker)
        else:
            waker.wake()

    def _wake_pushers(self) -> None:
        for waker in self._pushers:
            waker.wake()
        self._pushers.clear()

    def _give_up_on_primary(self, started: int) -> None:
        self._wake_pushers()
        if self._started == started:
            self.workers.set_primary(None)
            self._wake_workers()

    def mark_blocked(self) -> bool:
        self.scheduler.lock.call_soon(self._set_blocked, True)
        return self.workers.blocked >= _MANY_BLOCKED

    def mark_unblocked(self) -> None:
        # The worker goes on even if that exceeds the limit, since its replacement's op may be
        # waiting for this worker's op.
        self.scheduler.lock.call_soon(self._set_blocked, False)

    def _set_blocked(self, is_blocked: bool) -> None:
        thread = self.scheduler.lock.held_by()
        change, thread.is_blocked = is_blocked - thread.is_blocked, is_blocked
        self.workers.blocked += change
        self.workers.active -= change
        if self.workers.primary is thread:
            self.workers.set_primary(None)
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
        try:
            self._on_start()
        except Exception:
            LOGGER.exception("a worker could not be set up")
        self._loop(Worker(thread))

    def _loop(self, worker: Worker) -> None:
        """Each turn ends one op and begins the next under a single hold of the lock."""
        lock: Lock = self.scheduler.lock
        thread: ThreadState = worker.thread
        # A fork inside an op leaves the child's thread without its hook.
        while thread.blocking_hook is self and lock.acquire(thread):
            next_in_bulk = (
                None if worker.op is None or worker.op.bulk is None else worker.op.bulk.next
            )
            self._end_turn(worker)
            # Callbacks may wait for any op, so none is taken before they have run.
            is_idle = not (thread.has_deferred and thread.callbacks) and (
                not self._begin_turn(worker, next_in_bulk)
                and not thread.garbage  # Finalisers may wait too.
            )
            if is_idle:
                self._rest(worker)
            self._wake_workers()
            if self._pushers and not self.workers.has_primary:
                self._wake_pushers()
            lock.release(thread)
            if not (IS_ATOMIC or is_idle):
                free_dropped_objects()  # A worker whose ops are all in C runs no other Python.
            if worker.op is not None:
                self._run(worker)
            elif worker.team is not None:
                worker.team.work(worker.seat, thread)
            elif worker.napping is not None:
                self.workers.nap(worker.napping)
            elif worker.is_searching:
                self.workers.sleep(worker.waker)
            elif is_idle:
                return

    def _end_turn(self, worker: Worker) -> None:
        workers: Workers = self.workers
        if worker.thread.is_blocked:  # An error has cut the end of a wait short.
            self._set_blocked(False)
        if not worker.is_searching:
            # This worker will take the op's first successor, so no other is woken.
            workers.searching += 1
        if worker.op is not None:
            if worker.duration:
                was_alone = self.scheduler.graph.pushes == worker.pushes
                self._durations.record(worker.op.spec, worker.duration, was_alone)
            self.end(worker.op, worker.failure, worker.thread)
            worker.op = worker.failure = None
        elif worker.team is not None:
            self._teams.leave(worker.team, worker.seat, self.scheduler.graph.pushes)  # type: ignore[union-attr]
            worker.team = None
        elif worker.napping is not None:
            workers.end_nap(worker.napping)
            worker.napping = None
            if self._started == worker.started:
                workers.set_primary(None)  # The primary's op is not short after all.
        if workers.primary is worker.thread:
            workers.set_primary(None)
        workers.searching -= 1
        worker.is_searching = False

    def _begin_turn(self, worker: Worker, next_in_bulk: OpNode | None) -> bool:
        """Give the worker a seat in a team or an op, and return whether there was either."""
        if self._teams is not None and (team := self._choose_team()) is not None:
            worker.team, worker.seat = team, self._teams.join(team, worker.thread)
            return True
        if self._is_left_to_primary():
            return False
        op = worker.op = self._take(next_in_bulk)
        if op is None:
            return False
        self.begin(op, worker.thread)
        self._started += 1
        worker.is_timed = self._durations.needs_timing(op.spec)
        worker.pushes = self.scheduler.graph.pushes
        if self._teams is None and self._durations.is_short(op.spec):
            self.workers.set_primary(worker.thread)
        return True

    def _is_left_to_primary(self) -> bool:
        if not self.workers.has_primary or self._urgent:
            return False
        first = self._ready.peek()
        return first is not None and self._durations.is_short(first.spec)

    def _rest(self, worker: Worker) -> None:
        """Make a worker that has found no work the standby, or else make it idle."""
        if self._is_left_to_primary() and self.workers.active <= self.workers.limit:
            worker.napping, worker.started = self.workers.become_standby(), self._started
        if worker.napping is None:
            self.workers.active -= 1
        worker.is_searching = worker.napping is not None or (
            not self._is_stopping and self.workers.become_idle(worker.waker)
        )

    def _run(self, worker: Worker) -> None:
        began = clock_ns() if worker.is_timed else 0
        worker.failure = self.run(worker.op, worker.thread)  # type: ignore[arg-type]
        worker.duration = clock_ns() - began if began else 0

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
