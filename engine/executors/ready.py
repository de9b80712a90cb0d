"""The order in which ready ops start: higher priority first, then older."""

from __future__ import annotations

from ..core.node import OpNode


class ReadyQueue:
    """Every method needs the lock.

    Most ops arrive in the right order and go through a plain list; only the rest pay for the heap.
    An op that is no longer queued counts as removed, and is dropped on reaching the front.
    """

    def __init__(self) -> None:
        self.size = 0  # This counts entries, so it may include removed ops.
        self._in_order: list[OpNode] = []
        self._head = 0  # The entries before this index have been taken.
        self._heap: list[OpNode] = []

    def add(self, op: OpNode) -> None:
        self.size += 1
        if not self._in_order or _precedes(self._in_order[-1], op):
            self._in_order.append(op)
        else:
            self._push_heap(op)

    def peek(self) -> OpNode | None:
        while self.size:
            op = self._first()
            if op.phase.is_queued:
                return op
            self._drop(op)
        return None

    def take(self) -> OpNode | None:
        op = self.peek()
        if op is not None:
            self._drop(op)
        return op

    def _first(self) -> OpNode:
        in_order = self._in_order
        if self._heap and (not in_order or _precedes(self._heap[0], in_order[self._head])):
            return self._heap[0]
        return in_order[self._head]

    def _drop(self, first: OpNode) -> None:
        self.size -= 1
        if self._heap and self._heap[0] is first:
            self._pop_heap()
            return
        self._head += 1
        if self._head == len(self._in_order):
            self._in_order.clear()
            self._head = 0
        elif self._head > 16 + (self.size >> 4):
            del self._in_order[: self._head]
            self._head = 0

    # heapq would need a key object for each op, and compare them as Python objects.

    def _push_heap(self, op: OpNode) -> None:
        heap = self._heap
        hole = len(heap)
        heap.append(op)
        while hole and _precedes(op, heap[(hole - 1) >> 1]):
            heap[hole] = heap[(hole - 1) >> 1]
            hole = (hole - 1) >> 1
        heap[hole] = op

    def _pop_heap(self) -> None:
        heap = self._heap
        op = heap.pop()
        size = len(heap)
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


def _precedes(op: OpNode, other: OpNode) -> bool:
    if op.spec.priority != other.spec.priority:
        return op.spec.priority > other.spec.priority
    return op.seq < other.seq
