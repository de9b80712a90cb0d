"""The engine's streams, and places in them that other streams and the host can wait for."""

from __future__ import annotations

import weakref
from itertools import count
from operator import attrgetter
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .devices import Device

HIGH_PRIORITY = -100  # CUDA clamps it to the highest that the device has


class Track:
    """A stream with its auxiliary stream. Any thread may call any method."""

    def __init__(self, device: Device, name: str, priority: int = 0) -> None:
        self.device = device
        self.name = f"{device.ctx} {name}"
        with device.selected:
            self.stream = device.cupy.cuda.Stream(non_blocking=True, priority=priority)
            self.aux_stream = device.cupy.cuda.Stream(non_blocking=True, priority=priority)
        self._positions = count()
        self._followed: dict[str, int] = {}  # how far into other tracks its waits reach
        device.tracks.append(weakref.ref(self, device.tracks.remove))

    def follow_all(self) -> None:
        """Make later work wait for what the default stream and the other tracks have queued."""
        self.stream.wait_event(self.device.record(self.device.cupy.cuda.Stream(null=True)))
        for other in [reference() for reference in list(self.device.tracks)]:
            for stream in () if other is None else (other.stream, other.aux_stream):
                if stream is not self.stream:
                    self.stream.wait_event(self.device.record(stream))
        self.aux_stream.wait_event(self.device.record(self.stream))

    def mark(self) -> Mark:
        return Mark(self, next(self._positions))

    def follow(self, marks: list[Mark]) -> None:
        """Put later work on this track after these marks, with as few waits as will do."""
        for mark in sorted(marks, key=attrgetter("position"), reverse=True):
            other = mark.track
            if other is not self and self._followed.get(other.name, -1) < mark.position:
                self.stream.wait_event(mark.record())
                self._followed[other.name] = mark.position


class Mark:
    """The end of what was queued on a track. It implies every mark with a lower position.

    That holds without a lock, as a position is taken after the work is queued and before the event
    is recorded. A late record only makes the event cover more.
    """

    __slots__ = ("event", "position", "track")

    def __init__(self, track: Track, position: int) -> None:
        self.track = track
        self.position = position
        self.event: Any = None

    def record(self) -> Any:
        if self.event is None:
            self.event = self.track.device.record(self.track.stream)
        return self.event
