"""A priority queue of numbers. When compiled it creates no Python objects, unlike `heapq`."""

from __future__ import annotations

from heapq import heappop, heappush
from typing import Any

import numpy

from ...engine.runtime.cpython import INTERPRETED


class Heap:
    """Holds up to `capacity` non-negative integers, ordered by their keys and then by value."""

    def __init__(self, capacity: int) -> None:
        self.size = 0
        self.least = 0.0  # This is the first item's key, if there is one.
        if INTERPRETED:
            self._pairs: list[tuple[float, int]] = []
        else:
            self._keys: Any = numpy.empty(capacity + 1)
            self._items: Any = numpy.empty(capacity + 1, numpy.longlong)

    def push(self, key: float, item: int) -> int:
        if not self.size or key < self.least:
            self.least = key
        at = self.size
        self.size += 1
        if INTERPRETED:
            heappush(self._pairs, (key, item))
        else:
            while at:
                parent = (at - 1) >> 1
                if self._is_before(parent, key, item):
                    break
                self._keys[at], self._items[at] = self._keys[parent], self._items[parent]
                at = parent
            self._keys[at], self._items[at] = key, item
        return 0

    def pop(self) -> int:
        self.size -= 1
        if INTERPRETED:
            first = heappop(self._pairs)[1]
            self.least = self._pairs[0][0] if self.size else 0.0
        else:
            first, key, item = self._items[0], self._keys[self.size], self._items[self.size]
            at, child = 0, 1
            while child < self.size:
                if self._is_before(child + 1, self._keys[child], self._items[child]):
                    child += 1
                if not self._is_before(child, key, item):
                    break
                self._keys[at], self._items[at] = self._keys[child], self._items[child]
                at, child = child, 2 * child + 1
            self._keys[at], self._items[at] = key, item
            self.least = self._keys[0]
        return first

    def _is_before(self, at: int, key: float, item: int) -> bool:
        return self._keys[at] < key or (self._keys[at] == key and self._items[at] < item)  # type: ignore[no-any-return]
