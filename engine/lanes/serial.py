"""Runs each op on the thread that makes it ready, as soon as that thread is outside any op."""

from __future__ import annotations

from functools import partial

from ..core.lock import ThreadState, this_thread
from ..core.node import OpNode
from ..core.ready import ReadyQueue
from ..core.seams import Waiter
from .inline import InlineLane


class SerialLane(InlineLane):
    def after_fork(self) -> None:
        InlineLane.after_fork(self)
        self._queues: dict[ThreadState, ReadyQueue] = {}  # of the threads that are draining
        self._leftovers = ReadyQueue()  # from drains that Ctrl-C cut short

    def new_queue(self) -> ReadyQueue:
        return ReadyQueue()

    def offer(self, op: OpNode, thread: ThreadState) -> None:
        self._queue_of(thread).add(op)

    def take(self, thread: ThreadState) -> OpNode | None:
        if thread not in self._queues:
            return None
        return self._leftovers.take() or self._queues[thread].take()

    def run_for(self, waiter: Waiter, thread: ThreadState) -> bool:
        if self._leftovers.size:
            self.scheduler.lock.call(self.orphan)
        return self.run_next(waiter, thread)

    def orphan(self) -> None:
        self._queue_of(this_thread())

    def _queue_of(self, thread: ThreadState) -> ReadyQueue:
        if thread not in self._queues:
            self._queues[thread] = ReadyQueue()
            thread.backlog.append(partial(self._drain, thread))
        return self._queues[thread]

    def _drain(self, thread: ThreadState) -> None:
        try:
            while self.run_next(None, thread):
                pass
        except BaseException:
            self.scheduler.lock.call(self._end_drain, thread, False)
            raise
        self.scheduler.lock.call(self._end_drain, thread, True)

    def _end_drain(self, thread: ThreadState, carry_on: bool) -> None:
        queue = self._queues.pop(thread, None)
        while queue is not None and (op := queue.take()) is not None:
            if carry_on:  # a finaliser has pushed since the last look
                self.offer(op, thread)
            else:
                self._leftovers.add(op)
                self.ring_sleepers(thread)
