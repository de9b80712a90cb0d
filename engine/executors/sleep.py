"""Puts a pool's workers to sleep, and wakes them.

A worker is in one of three states. It is *active* while it is awake and not inside a wait,
*blocked* while its op waits, and *idle* while it sleeps on a `Waker` of its own. An active
worker that will look at the queue before it runs anything is also *searching*.

No wake-up is lost, because of this invariant: whenever the engine's lock is free and a queue that
is not paused holds an op, either a worker is searching or `limit` workers are active. Four things
could break it: a new op, a searching worker that takes an op, a worker that blocks, and the end of
a pause. The pool calls `wake_workers` after each of them, before it unlocks. A worker becomes idle
only after it has found the queue empty or paused, too many workers active, or a standby.

Short ops run fastest on a single worker, the *primary*. While there is one, the pool wakes at most
one more worker, the *standby*. That worker stays active and searching, so the invariant holds, but
it naps between its looks at the queue. It takes an op if the primary has spent a whole nap in one
op, so ops that block on each other still get their workers. Without a primary, an op in the queue
ends the nap at once.
"""

from __future__ import annotations

from ..runtime.waker import FOR_EVER, Waker

# Waking a thread takes tens of µs, so a worker stays awake this long in case another op comes.
_SPIN_SECONDS = 100e-6
_NAP_SECONDS = 0.001


class Workers:
    """Counts the workers in each state. Methods need the lock unless they say otherwise."""

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.active = self.searching = self.blocked = 0
        self.primary: object = None  # This is the state of the primary's thread.
        self.has_primary = False  # Unlike `primary`, this may be read without the lock.
        self._standby: Waker | None = None
        self._idle: list[Waker] = []

    def count(self) -> int:
        return self.active + self.blocked + len(self._idle)

    def set_primary(self, thread: object) -> None:
        self.primary = thread
        self.has_primary = thread is not None

    def wake_workers(self, queued: int) -> int:
        """Restore the invariant. Return how many new threads the caller must start for that."""
        if self.has_primary:
            queued = min(queued, 1)
        elif queued and self._standby is not None:
            self._standby.wake()
            self._standby = None
        missing = 0
        while self.searching < queued and self.active < self.limit:
            self.active += 1
            self.searching += 1
            if self._idle:
                waker: Waker = self._idle[-1]
                waker.wake()
                # This comes last, so that `wake_all` still finds the worker after an error.
                del self._idle[-1]
            else:
                missing += 1
        return missing

    def wake_all(self) -> None:
        """Wake every idle worker. The standby needs no waking, since its nap ends by itself."""
        for waker in self._idle:
            waker.wake()
        self.active += len(self._idle)
        self.searching += len(self._idle)
        self._idle = []

    def become_idle(self, waker: Waker) -> bool:
        """List a worker as idle, or return False if enough are idle and the worker should end."""
        if len(self._idle) >= self.limit:
            return False
        self._idle.append(waker)
        return True

    def sleep(self, waker: Waker) -> None:
        """Sleep, without the lock. The thread that wakes the worker counts it as searching."""
        waker.wait(_SPIN_SECONDS, FOR_EVER)

    def become_standby(self) -> Waker | None:
        """Return a waker to nap on, or None if there is a standby already.

        The waker is new each time. Otherwise a wake-up that came just after the nap would end the
        worker's next sleep.
        """
        if self._standby is not None:
            return None
        self._standby = Waker()
        self.searching += 1
        return self._standby

    def nap(self, waker: Waker) -> None:
        """Nap, without the lock. Afterwards, call `end_nap` with the lock."""
        waker.wait(0, _NAP_SECONDS)

    def end_nap(self, waker: Waker) -> None:
        if self._standby is waker:
            self._standby = None
