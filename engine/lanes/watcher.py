"""The one thread that blocks on a stream's events, to finish its ops in order."""

from __future__ import annotations

import threading
from collections import deque
from queue import SimpleQueue
from typing import TYPE_CHECKING

from ..core.lock import this_thread
from ..core.seams import Lane
from ..core.shelter import run_sheltered

if TYPE_CHECKING:
    from collections.abc import Callable

    from ...ctx.streams import Mark
    from ..core.node import OpNode


class Watcher(Lane):
    """It is a lane only so that a callback which waits on its thread gets a stand-in."""

    def __init__(
        self,
        name: str,
        on_start: Callable[[], object],
        report: Callable[[list[OpNode], Exception | None], None],
    ) -> None:
        self._on_start = on_start
        self._name = name
        self._report = report  # from the watching thread, without the lock
        self._inbox: SimpleQueue[tuple[OpNode, Mark] | threading.Event | None] = SimpleQueue()
        self._line: deque[tuple[OpNode, Mark] | threading.Event | None] = deque()
        self._threads: list[threading.Thread] = []  # the last one is watching

    def start(self) -> None:
        """Make sure that it is watching. Call it before `watch`, one thread at a time."""
        if not self._threads:
            run_sheltered(self._start_thread)

    def watch(self, op: OpNode, mark: Mark) -> None:
        self._inbox.put((op, mark))

    def catch_up(self) -> None:
        """Wait until what it has been given so far has finished. Without the lock."""
        if self._threads:
            caught_up = threading.Event()
            self._inbox.put(caught_up)
            caught_up.wait()

    def step_aside(self) -> bool:
        if self._threads[-1] is threading.current_thread():
            run_sheltered(self._start_thread)
        return False

    def stop(self) -> None:
        self._inbox.put(None)

    def join(self) -> None:
        for thread in self._threads:
            if thread is not threading.current_thread():
                thread.join()

    def after_fork(self) -> None:
        self._threads = []

    def count_threads(self) -> int:
        return sum([thread.is_alive() for thread in self._threads])

    def _start_thread(self) -> None:
        thread = threading.Thread(target=self._work, name=self._name, daemon=True)
        others = [other for other in self._threads if other.is_alive()]
        self._threads = [*others, thread]
        try:
            thread.start()
        except RuntimeError:
            self._threads = others
            raise

    def _work(self) -> None:
        this_thread().worker_of = self
        self._on_start()
        line = self._line
        while self._threads and self._threads[-1] is threading.current_thread():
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
        # A bulk records only at its end, which may be in sight already.
        for entry in line:
            if reached.event is not None or not isinstance(entry, tuple):
                break
            if entry[1].position > reached.position:
                reached = entry[1]
        try:
            reached.record().synchronize()
        except Exception as error:
            return ops, error
        while line and isinstance(line[0], tuple) and _has_passed(line[0][1], reached):
            ops.append(line[0][0])
            line.popleft()
        return ops, None


def _has_passed(mark: Mark, reached: Mark) -> bool:
    return mark.position <= reached.position or (mark.event is not None and mark.event.done)
