"""A queue of ops that, unlike a list, allocates nothing as it fills and empties."""

from __future__ import annotations

from typing import Any

from .node import OpNode, as_node

_LEAST, _MOST_IDLE = 16, 4096  # The ring's capacity is a power of two.


class Fifo:
    def __init__(self) -> None:
        self.size = self._head = 0
        self._ring: list[Any] = [None] * _LEAST
        self._mask = _LEAST - 1

    def append(self, op: OpNode) -> None:
        if self.size > self._mask:
            self._resize(2 * self.size)
        self._ring[(self._head + self.size) & self._mask] = op
        self.size += 1

    def first(self) -> OpNode:
        return as_node(self._ring[self._head])

    def last(self) -> OpNode:
        return as_node(self._ring[(self._head + self.size - 1) & self._mask])

    def pop(self) -> OpNode:
        op = self.first()
        self._ring[self._head] = None
        self._head = (self._head + 1) & self._mask
        self.size -= 1
        if self._mask >= _MOST_IDLE and not self.size:
            self._resize(_MOST_IDLE)
        return op

    def _resize(self, capacity: int) -> None:
        ops = (self._ring[self._head :] + self._ring[: self._head])[: self.size]
        self._ring = ops + [None] * (capacity - self.size)
        self._head, self._mask = 0, capacity - 1
