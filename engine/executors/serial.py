"""Runs each op on the thread that makes it ready, as soon as that thread is outside any op."""

from __future__ import annotations

from ..core.node import OpNode
from ..core.thread_state import ThreadState, this_thread
from ..core.waiter import Waiter
from .inline import InlineExecutor
from .ready import ReadyQueue


class SerialExecutor(InlineExecutor):
    def after_fork(self) -> None:
        InlineExecutor.after_fork(self)
        self._queues: dict[ThreadState, ReadyQueue] = {}  # Each thread that is draining has one.
        self._leftovers = ReadyQueue()  # These ops were left when Ctrl-C cut `_drain` short.

    def new_queue(self) -> ReadyQueue:
        return ReadyQueue()

    def offer(self, op: OpNode) -> None:
        self._own_queue().add(op)

    def take(self, thread: ThreadState) -> OpNode | None:
        if thread not in self._queues:
            return None
        return self._leftovers.take() or self._queues[thread].take()

    def run_for(self, waiter: Waiter, thread: ThreadState) -> bool:
        if self._leftovers.size:
            self.scheduler.lock.call_soon(self.drain_on_drop)
        return InlineExecutor.run_for(self, waiter, thread)

    def drain_on_drop(self) -> None:
        self._own_queue()

    def _own_queue(self) -> ReadyQueue:
        thread = self.scheduler.lock.held_by()
        if thread not in self._queues:
            self._queues[thread] = ReadyQueue()
            self.scheduler.lock.defer_inline(self._drain)
        return self._queues[thread]

    def _drain(self) -> BaseException | None:
        thread = this_thread()
        interrupts: list[BaseException | None] = []
        while self.run_next(None, thread, interrupts) and not interrupts:
            pass
        later = self.scheduler.lock.update(self._end_drain, thread, not interrupts)
        return interrupts.pop() if interrupts else later

    def _end_drain(self, thread: ThreadState, carry_on: bool) -> None:
        queue = self._queues.pop(thread, None)
        while queue is not None and (op := queue.take()) is not None:
            if carry_on:  # A finaliser pushed this op after `_drain` found the queue empty.
                self.offer(op)
            else:
                self._leftovers.add(op)
                self.wake_sleepers()
