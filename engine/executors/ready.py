"""The order in which ready ops start: higher priority first, then older."""

from __future__ import annotations

from typing import Any

from ..core.fifo import Fifo
from ..core.node import OpNode

_MOST_IDLE_SLOTS = 4096


class ReadyQueue:
    """A priority queue of ready ops. Every method needs the lock.

    Most ops arrive in the right order and go through a plain queue, so only the rest pay for the
    heap. An op that has left the queued phase counts as removed, and is dropped when it reaches the
    front.
    """

    def __init__(self) -> None:
        self.size = 0  # This counts entries, so it may include removed ops.
        self._in_order = Fifo()
        self._heap: list[Any] = []  # Its spare slots hold None, as a list is slow to resize.
        self._heap_size = 0

    def add(self, op: OpNode) -> None:
        self.size += 1
        if not self._in_order.size or _precedes(self._in_order.last(), op):
            self._in_order.append(op)
        else:
            self._push_heap(op)

    def peek(self) -> OpNode | None:
        while self.size:
            op = self._heap[0] if self._is_heap_first() else self._in_order.first()
            if op.phase.is_queued:
                return op
            self._pop()
        return None

    def take(self) -> OpNode | None:
        while self.size:
            op = self._pop()
            if op.phase.is_queued:
                return op
        return None

    def _is_heap_first(self) -> bool:
        if not self._heap_size or not self._in_order.size:
            return self._heap_size > 0
        return _precedes(self._heap[0], self._in_order.first())

    def _pop(self) -> OpNode:
        self.size -= 1
        return self._pop_heap() if self._is_heap_first() else self._in_order.pop()

    # heapq would need a key object for each op, and compare them as Python objects.

    def _push_heap(self, op: OpNode) -> None:
        heap = self._heap
        hole = self._heap_size
        self._heap_size += 1
        if hole == len(heap):
            heap.append(None)
        while hole and _precedes(op, heap[(hole - 1) >> 1]):
            heap[hole] = heap[(hole - 1) >> 1]
            hole = (hole - 1) >> 1
        heap[hole] = op

    def _pop_heap(self) -> OpNode:
        heap = self._heap
        first: OpNode = heap[0]
        size = self._heap_size = self._heap_size - 1
        op, heap[size] = heap[size], None
        hole = 0
        child = 1
        while child < size:
            if child + 1 < size and _precedes(heap[child + 1], heap[child]):
                child += 1
            if _precedes(op, heap[child]):
                break
            heap[hole] = heap[child]
            hole = child
            child = 2 * hole + 1
        if size:
            heap[hole] = op
        elif len(heap) > _MOST_IDLE_SLOTS:
            heap.clear()
        return first


def _precedes(op: OpNode, other: OpNode) -> bool:
    if op.spec.priority != other.spec.priority:
        return op.spec.priority > other.spec.priority
    return op.seq < other.seq
