"""Times an op on its device, and shows it to NVIDIA's profilers."""

from __future__ import annotations

import threading
import weakref
from time import perf_counter_ns
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from collections.abc import Callable

    from .devices import Device
    from .streams import StreamPair

# CUDA gives elapsed times in single precision, so an old reference point would blur them.
_REFERENCE_LIFE_NS = 4_000_000_000
_ROUND_TRIPS = 3
_references: weakref.WeakKeyDictionary[Device, tuple[Any, int]] = weakref.WeakKeyDictionary()
_lock = threading.Lock()


def _reference(device: Device) -> tuple[Any, int]:
    """Return a recent event, and the host's time at that event."""
    with _lock:
        reference = _references.get(device)
        if reference is None or perf_counter_ns() - reference[1] > _REFERENCE_LIFE_NS:
            reference = _references[device] = _new_reference(device, reference)
        return reference


def _new_reference(device: Device, previous: tuple[Any, int] | None) -> tuple[Any, int]:
    with device.current():
        idle = device.cupy.cuda.Stream(non_blocking=True)
    # A slow round trip would shift every later span by its delay, so the quickest one is used.
    trips = [_round_trip(device, idle) for _ in range(_ROUND_TRIPS)]
    before, event, after = min(trips, key=lambda trip: trip[2] - trip[0])
    if previous is None:
        return event, before
    # The event passed at some time between `before` and `after`. A time earlier than the previous
    # reference implies would make an op seem to start before its predecessor had ended.
    implied = previous[1] + round(device.cupy.cuda.get_elapsed_time(previous[0], event) * 1e6)
    return event, min(max(before, implied), after)


def _round_trip(device: Device, stream: Any) -> tuple[int, Any, int]:
    """Record an event and wait for it. Return the start time, the event and the end time."""
    before = perf_counter_ns()
    event = device.record(stream, is_timed=True)
    event.synchronize()
    return before, event, perf_counter_ns()


class GpuTimer:
    def __init__(self, name: str) -> None:
        self._name = name
        self._start: Any = None
        self._end: Any = None

    def launch(self, pair: StreamPair, fn: Callable[[], Any]) -> Any:
        self._track = pair
        self._reference = _reference(pair.device)
        self._start = pair.device.record(pair.stream, is_timed=True)
        nvtx = pair.device.cupy.cuda.nvtx
        nvtx.RangePush(self._name)
        try:
            return fn()
        finally:
            nvtx.RangePop()

    def stop(self) -> None:
        if self._start is not None:
            # An async op may end while another op captures the stream, and then has no device time.
            stream = self._track.stream
            captures = stream.captures
            end = self._track.device.record_unless_capturing(stream, is_timed=True)
            self._end = end if stream.captures == captures else None

    def read(self) -> tuple[str, int, int] | None:
        """Return the stream's name and the work's start and end on the host's clock, if known."""
        if self._end is None:
            return None
        elapsed_ms = self._track.device.cupy.cuda.get_elapsed_time
        event, time = self._reference
        try:
            start = time + round(elapsed_ms(event, self._start) * 1e6)
            return self._track.name, start, start + round(elapsed_ms(self._start, self._end) * 1e6)
        except RuntimeError:
            return None  # The device has failed, and a wait will report that.
