"""One stream capture, in which independent steps go to different streams.

CUDA makes captured work follow whatever its stream has captured or waited for. Each stream is thus
a *branch* of the graph. A *point* is the end of one step. Each point has a vector clock, which
says how many steps of each branch come before it.
"""

from __future__ import annotations

import copy
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple

from .streams import StreamPair

if TYPE_CHECKING:
    from collections.abc import Iterable

    from .devices import Device

# Beyond this number, independent steps share branches, so that each step takes constant time.
MOST_BRANCHES = 32

Clock = tuple[int, ...]
_START: Clock = (0,) * MOST_BRANCHES


class Point(NamedTuple):
    """The end of one step."""

    serial: int
    branch: int
    clock: Clock
    event: Any


def newest(points: Iterable[Point]) -> list[Point]:
    """Return the points that no other point in `points` follows."""
    found, reached = [], _START
    for point in sorted(points, key=lambda point: -point.serial):
        if reached[point.branch] < point.clock[point.branch]:
            found.append(point)
            reached = tuple(map(max, reached, point.clock))
    return found


class Branch:
    def __init__(self, device: Device, index: int) -> None:
        self.index = index
        self.pair = StreamPair(device, f"graph branch {index}")
        self.clock = _START
        self.last_serial = -1

    @property
    def steps(self) -> int:
        return self.clock[self.index]


class Branches:
    """The branches of one capture. The device must be current during every call.

    The streams are private and non-blocking, so that no other work can enter the capture.
    """

    def __init__(self, device: Device) -> None:
        self._device = copy.copy(device)
        self._device.pairs = []  # No real work runs on these streams, so nobody need follow them.
        self._origin = device.cupy.cuda.Stream(non_blocking=True)
        self._serial = 0
        self.all: list[Branch] = []

    def begin(self) -> None:
        # The relaxed mode lets any thread allocate memory and load kernels meanwhile.
        self._origin.begin_capture(self._device.cupy.cuda.runtime.streamCaptureModeRelaxed)
        self._root = self._record(self._origin)

    def start_step(self, after: list[Point]) -> Branch:
        """Choose a branch for a step, and make it follow these points."""
        after = newest(after)
        branch = self._choose(after)
        clock = branch.clock
        for point in after:
            if clock[point.branch] < point.clock[point.branch]:
                branch.pair.stream.wait_event(point.event)
                clock = tuple(map(max, clock, point.clock))
        branch.clock = (*clock[: branch.index], branch.steps + 1, *clock[branch.index + 1 :])
        branch.last_serial = self._serial = self._serial + 1
        return branch

    def end_step(self, branch: Branch) -> Point:
        branch.pair.stream.is_capturing()  # This raises if the step has invalidated the capture.
        event = self._record(branch.pair.stream)
        return Point(branch.last_serial, branch.index, branch.clock, event)

    def end(self) -> Any:
        """End the capture, and return the CuPy graph."""
        for branch in self.all:
            for stream in (branch.pair.stream, branch.pair.aux_stream):
                self._origin.wait_event(self._record(stream))
        return self._origin.end_capture()

    def abandon(self) -> None:
        """End a capture that has failed. CUDA ends it even though it reports an error."""
        with suppress(RuntimeError):
            self._origin.end_capture()

    def _choose(self, after: list[Point]) -> Branch:
        """Choose a branch, if possible one whose steps the new step must all follow anyway."""
        for point in after:
            if self.all[point.branch].last_serial == point.serial:
                return self.all[point.branch]
        for branch in self.all:
            if any(point.clock[branch.index] == branch.steps for point in after):
                return branch
        if len(self.all) == MOST_BRANCHES:
            return min(self.all, key=lambda branch: branch.last_serial)
        branch = Branch(self._device, len(self.all))
        self.all.append(branch)
        # A stream that had not joined the capture would run its work at once.
        branch.pair.stream.wait_event(self._root)
        branch.pair.aux_stream.wait_event(self._root)
        return branch

    def _record(self, stream: Any) -> Any:
        return stream.record(self._device.cupy.cuda.Event(disable_timing=True))
