"""Assigns slices to tracks, since viewers drop slices that partly overlap on the same track."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterator
from heapq import heappop, heappush


class Tracks:
    """The tracks of one file. Add slices in order of their start, the longest first in a tie."""

    def __init__(self) -> None:
        self.names: list[str] = []  # A track's id is its index here, plus 1.
        self._ids: dict[Hashable, int] = {}
        self._open: dict[int, list[int]] = {}  # These are the ends of each track's open slices.
        self._pools: dict[str, tuple[list[tuple[int, int]], list[int]]] = {}

    def track(self, key: Hashable, name: str) -> int:
        if key not in self._ids:
            self.names.append(name)
            self._ids[key] = len(self.names)
            self._open[len(self.names)] = []
        return self._ids[key]

    def distinct_names(self) -> Iterator[str]:
        """Yield each track's name, with a number if several tracks share it, as workers do."""
        totals, seen = Counter(self.names), Counter[str]()
        for name in self.names:
            seen[name] += 1
            yield name if totals[name] == 1 else f"{name} {seen[name]}"

    def nested(self, track: int, start: int, end: int) -> int:
        """Return `track` if the slice nests inside its open slices, and otherwise a spare track."""
        ends = self._open[track]
        while ends and ends[-1] <= start:
            ends.pop()
        if ends and ends[-1] < end:
            return self.apart(f"{self.names[track - 1]}, overlapping", start, end)
        ends.append(end)
        return track

    def apart(self, pool: str, start: int, end: int) -> int:
        """Return the first track of `pool` that has no open slice, adding a track if need be."""
        busy, free = self._pools.setdefault(pool, ([], []))
        while busy and busy[0][0] <= start:
            heappush(free, heappop(busy)[1])
        track = heappop(free) if free else self.track((pool, len(busy)), f"{pool} {len(busy) + 1}")
        heappush(busy, (end, track))
        return track
