"""The engine's streams, and places in them that other streams and the host can wait for."""

from __future__ import annotations

import weakref
from itertools import count
from operator import attrgetter
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .devices import Device

HIGH_PRIORITY = -100  # CUDA clamps this to the highest priority that the device has.


class StreamPair:
    """A stream with its auxiliary stream. Any thread may call any method."""

    def __init__(self, device: Device, name: str, priority: int = 0) -> None:
        self.device = device
        self.name = f"{device.ctx} {name}"
        with device.selected:
            self.stream = device.cupy.cuda.Stream(non_blocking=True, priority=priority)
            self.aux_stream = device.cupy.cuda.Stream(non_blocking=True, priority=priority)
        self._positions = count()
        self._followed: dict[str, int] = {}  # Its waits reach this far into other streams.
        device.pairs.append(weakref.ref(self, device.pairs.remove))

    def follow_all(self) -> None:
        """Make later work wait for what the default stream and the other pairs have queued."""
        self.stream.wait_event(self.device.record(self.device.cupy.cuda.Stream(null=True)))
        for other in [reference() for reference in list(self.device.pairs)]:
            for stream in () if other is None else (other.stream, other.aux_stream):
                if stream is not self.stream:
                    self.stream.wait_event(self.device.record(stream))
        self.aux_stream.wait_event(self.device.record(self.stream))

    def lazy_event(self) -> LazyEvent:
        return LazyEvent(self, next(self._positions))

    def follow(self, events: list[LazyEvent]) -> None:
        """Put later work on this pair after these events, with as few waits as will do."""
        for point in sorted(events, key=attrgetter("position"), reverse=True):
            other = point.pair
            if other is not self and self._followed.get(other.name, -1) < point.position:
                self.stream.wait_event(point.record())
                self._followed[other.name] = point.position


class LazyEvent:
    """A point in a stream, whose CUDA event is recorded only if something needs it.

    Reaching the point implies every point of the same stream with a lower position. That holds
    without a lock, as a position is taken after the work is queued and before the event is
    recorded. A late record only makes the event cover more.
    """

    __slots__ = ("event", "pair", "position")

    def __init__(self, pair: StreamPair, position: int) -> None:
        self.pair = pair
        self.position = position
        self.event: Any = None

    def record(self) -> Any:
        if self.event is None:
            self.event = self.pair.device.record(self.pair.stream)
        return self.event
