"""Each GPU stream has a thread that blocks on its events, and finishes its ops in order."""

from __future__ import annotations

import threading
from collections import deque
from queue import SimpleQueue
from typing import TYPE_CHECKING

from ..core.thread_state import this_thread
from ..runtime.interrupts import ThreadSet

if TYPE_CHECKING:
    from collections.abc import Callable

    from ...ctx.cuda.streams import LazyEvent
    from ..core.lock import Lock
    from ..core.node import OpNode

_CHECK_SECONDS = 1.0  # `catch_up` checks this often whether the engine is broken.


class Watcher:
    """One stream's watching thread.

    It is a `Service`. It is also a `BlockingHook`, so that callbacks on its thread may wait.
    """

    def __init__(
        self,
        lock: Lock,
        name: str,
        on_start: Callable[[], object],
        report: Callable[[list[OpNode], Exception | None], None],
    ) -> None:
        self._lock, self._name, self._on_start = lock, name, on_start
        self._report = report  # The watching thread calls this, without the lock.
        self._inbox: SimpleQueue[tuple[OpNode, LazyEvent] | threading.Event | None] = SimpleQueue()
        self._line: deque[tuple[OpNode, LazyEvent] | threading.Event | None] = deque()
        self.after_fork()

    def after_fork(self) -> None:
        self._threads = ThreadSet(self._name)
        self._starting = threading.Lock()
        self._is_started = self._is_behind_capture = False
        self._watching: threading.Thread | None = None

    def start(self) -> None:
        """Make sure that a thread is watching. Call this before `watch`."""
        with self._starting:
            if not self._is_started:
                self._threads.start(self._lock.guard, self._work)
                self._is_started = True

    def watch(self, op: OpNode, event: LazyEvent) -> None:
        self._inbox.put((op, event))

    def catch_up(self) -> None:
        """Wait until the ops that have been passed to `watch` so far have finished."""
        if self._is_started:
            self.mark_blocked()  # The caller may be a callback on the watching thread.
            caught_up = threading.Event()
            self._inbox.put(caught_up)
            while not caught_up.wait(_CHECK_SECONDS):
                self._lock.refuse_if_broken()
                # The caller may be the thread that must end the capture.
                if self._is_behind_capture:
                    return

    def mark_blocked(self) -> bool:
        if self._watching is threading.current_thread():
            self._watching = None
            try:
                self._threads.start(self._lock.guard, self._work)
            except BaseException:
                self._watching = threading.current_thread()
                raise
        return False

    def mark_unblocked(self) -> None:
        """Do nothing. The thread has been replaced, and ends after its callback."""

    def stop(self) -> None:
        self._inbox.put(None)

    def join(self) -> None:
        self._threads.join()

    def count_threads(self) -> int:
        return self._threads.count()

    def _work(self) -> None:
        this_thread().blocking_hook = self
        me = self._watching = threading.current_thread()
        self._on_start()
        line = self._line
        while self._watching is me:
            while not line or not self._inbox.empty():
                line.append(self._inbox.get())
            if line[0] is None:
                return
            if isinstance(line[0], threading.Event):
                line[0].set()
                line.popleft()
            else:
                self._report(*self._wait_for_first())

    def _wait_for_first(self) -> tuple[list[OpNode], Exception | None]:
        line = self._line
        first = line.popleft()
        assert isinstance(first, tuple)
        ops, reached = [first[0]], first[1]
        # A bulk records an event only for its last op, which may already be in the queue.
        for entry in line:
            if reached.event is not None or not isinstance(entry, tuple):
                break
            if entry[1].pair is reached.pair and entry[1].position > reached.position:
                reached = entry[1]
        try:
            self._is_behind_capture = reached.try_record() is None
            event = reached.record()
            self._is_behind_capture = False
            event.synchronize()
        except Exception as error:
            reached.pair.is_suspect = True
            return ops, error
        while line and isinstance(line[0], tuple) and _has_passed(line[0][1], reached):
            ops.append(line[0][0])
            line.popleft()
        return ops, None


def _has_passed(point: LazyEvent, reached: LazyEvent) -> bool:
    if point.pair is reached.pair and point.position <= reached.position:
        return True
    return point.event is not None and point.event.done
