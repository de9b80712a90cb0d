"""A hash table of footprints. A dict would need an int object for each key and each look-up."""

from __future__ import annotations

from typing import Any

from ..runtime.free_lists import use_free_lists
from .footprint import Footprint

_LEAST_BUCKETS, _SPARE_BUCKETS = 8, 128
_MULTIPLIER = 0x1E3779B97F4A7C15


class Entry:
    key: int
    footprint: Footprint
    table: Table
    previous: Entry | None = None
    next: Entry | None = None


class Table:
    """Maps integers to footprints. Several entries may have the same key.

    The garbage collector does not see the entries, so empty the table before dropping it.
    """

    def __init__(self) -> None:
        self.size = 0
        self.buckets: list[Any] = [None] * _LEAST_BUCKETS

    def chain(self, key: int) -> Entry | None:
        """Return the first entry of a chain that has all entries with this key, among others."""
        return self.buckets[self._bucket(key)]  # type: ignore[no-any-return]

    def insert(self, key: int, footprint: Footprint) -> Entry:
        if self.size >= len(self.buckets):
            self._resize(4 * self.size)
        entry = Entry.__new__(Entry)
        entry.key = key
        entry.footprint = footprint
        entry.table = self
        self._link(entry)
        self.size += 1
        return entry

    def remove(self, entry: Entry) -> None:
        if entry.next is not None:
            entry.next.previous = entry.previous
        if entry.previous is not None:
            entry.previous.next = entry.next
        else:
            self.buckets[self._bucket(entry.key)] = entry.next
        entry.previous = entry.next = None
        self.size -= 1
        if 16 * self.size + _SPARE_BUCKETS < len(self.buckets):
            self._resize(len(self.buckets) >> 2)

    def _bucket(self, key: int) -> int:
        return (key * _MULTIPLIER >> 32) & (len(self.buckets) - 1)

    def _link(self, entry: Entry) -> None:
        bucket = self._bucket(entry.key)
        entry.next = self.buckets[bucket]
        if entry.next is not None:
            entry.next.previous = entry
        self.buckets[bucket] = entry

    def _resize(self, buckets: int) -> None:
        old, self.buckets = self.buckets, [None] * buckets
        for entry in old:
            while entry is not None:
                following, entry.previous = entry.next, None
                self._link(entry)
                entry = following


use_free_lists(Entry)
