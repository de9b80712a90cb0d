"""The engine's streams, and places in them that other streams and the host can wait for.

An op's function may begin to capture its streams at any moment, and a wait for outside work would
invalidate that capture. So while the function runs, no other thread makes its streams wait. Such a
wait is queued as a *deferred action*, which runs once it is safe. A thread that needs an event on
those streams gets it from `StreamPair.event_after`.
"""

from __future__ import annotations

import functools
import gc
import threading
import time
import weakref
from collections import deque
from contextlib import contextmanager, suppress
from itertools import count
from operator import attrgetter
from typing import TYPE_CHECKING, Any

from .capture import is_capturing, relaxed_capture_mode

if TYPE_CHECKING:
    from collections.abc import Callable, Iterator

    from .devices import Device

HIGH_PRIORITY = -100  # CUDA clamps this to the highest priority that the device has.
_MOST_SPARES = 4  # Beyond these, ops that wait inside their functions share a pair.
_MOST_IDLE_EVENTS = 64
_POLL_SECONDS = 0.001

_serials = count()


@functools.cache
def _stream_class(base: type) -> type:
    class Stream(base):  # type: ignore[misc]
        """A CuPy stream that counts its captures, and records an event before each one."""

        captures = 0
        before_capture: Any = None  # This is an event, for as long as a capture lasts.
        capturing_thread: int | None = None

        def begin_capture(self, mode: int | None = None) -> None:
            if is_capturing(self):
                super().begin_capture(mode)  # This raises CUDA's own error.
            with self.lock:
                self.before_capture = self.record_event(self)
                self.capturing_thread = threading.get_ident()
                self.captures += 1
                try:
                    super().begin_capture(mode)
                except BaseException:
                    self.before_capture = None
                    raise

        def end_capture(self) -> Any:
            try:
                return super().end_capture()
            finally:
                if not is_capturing(self):
                    self.before_capture = None

    return Stream


class StreamPair:
    """A stream with its auxiliary stream. Any thread may call any method."""

    def __init__(self, device: Device, name: str, priority: int = 0) -> None:
        self.device = device
        self.name = f"{device.ctx} {name}"
        self._role, self._priority, self._serial = name, priority, next(_serials)
        self._lock = threading.RLock()  # No function or capture begins while this is held.
        self.stream, self.aux_stream = self._new_stream(), self._new_stream()
        self._spare: StreamPair | None = None
        self._users: list[object] = []  # These jobs have acquired the pair.
        self._deferred: deque[Callable[[], bool]] = deque()
        self._positions = count()
        # For each other pair's serial number, this has the last position that was waited for.
        self._followed: dict[int, int] = {}
        self.idle_events: deque[Any] = deque(maxlen=_MOST_IDLE_EVENTS)
        self.is_suspect = False  # A wait has failed, perhaps because a capture was left open.
        # `GpuCall` keeps these here: the streams that name its arenas for large blocks, and the
        # current and the largest possible size of CuPy's pool.
        self.large_arenas: dict[int, Any] = {}
        self.pool_size = self.pool_capacity = 0
        device.pairs.append(weakref.ref(self, device.pairs.remove))

    @classmethod
    def borrow(cls, device: Device, name: str, priority: int = 0) -> StreamPair:
        """Return a pair of this name that a closed engine has left, or else a new pair."""
        try:
            pair: StreamPair = device.idle[name].pop()
        except IndexError:
            return cls(device, name, priority)
        return cls(device, name, priority) if pair.is_suspect else pair

    def retire(self) -> None:
        """Leave the pair to the next engine."""
        self.run_deferred()
        self.device.idle[self._role].append(self)

    def _new_stream(self) -> Any:
        with self.device.current():
            kind = _stream_class(self.device.cupy.cuda.Stream)
            stream = kind(non_blocking=True, priority=self._priority)
        stream.lock, stream.record_event = self._lock, self.device.record
        return stream

    def is_capturing(self) -> bool:
        return is_capturing(self.stream) or is_capturing(self.aux_stream)

    def has_noted_capture(self) -> bool:
        """Whether CuPy has begun a capture. It makes no CUDA call, so it misses other captures."""
        return not (self.stream.before_capture is None and self.aux_stream.before_capture is None)

    def acquire(self, user: object) -> StreamPair:
        """Return the pair on which a function may run, which `release` gives up again.

        The result is a spare pair if this pair is being captured, or is in use by an op that is
        waiting for another op.
        """
        pair, depth = self, 0
        while True:
            with pair._lock:
                is_taken = pair._users and depth < _MOST_SPARES
                may_capture = pair._users or pair.is_suspect or pair.has_noted_capture()
                if not (is_taken or (may_capture and pair.is_capturing())):
                    # Another library may have ended a capture that the streams noted.
                    pair.stream.before_capture = pair.aux_stream.before_capture = None
                    pair._users.append(user)
                    return pair
                depth += 1
                if pair._spare is None:
                    name = f"{self._role} (spare {depth})"
                    pair._spare = StreamPair(self.device, name, self._priority)
            pair = pair._spare

    def is_private(self) -> bool:
        """Whether exactly one function is using the pair."""
        return len(self._users) == 1

    def release(self, user: object) -> None:
        self._users.remove(user)
        self.run_deferred()

    def abandon_captures(self) -> bool:
        """End the captures that this thread's function left open. Return whether there were any."""
        found = False
        for stream in (self.stream, self.aux_stream):
            is_ours = stream.capturing_thread == threading.get_ident()
            if (is_ours or stream.before_capture is None) and is_capturing(stream):
                found = True
                with suppress(RuntimeError):  # An invalidated capture ends with an error.
                    stream.end_capture()
            if is_ours:
                stream.before_capture = None
        return found

    def when_free(self, action: Callable[[], bool]) -> None:
        """Call `action` once it may make these streams wait, and again if it returns False."""
        self._deferred.append(action)
        self.run_deferred()

    def run_deferred(self, is_user: bool = False, may_block: bool = False) -> None:
        """Run the deferred actions, unless a capture or another function is using the streams.

        `is_user` says that the caller has acquired the pair. By default this does not wait for the
        pair's lock, since a finaliser may be calling. A later call runs the rest.
        """
        if not self._deferred:
            return
        try:
            if self._lock.acquire(may_block) and len(self._users) <= is_user:
                with relaxed_capture_mode():
                    self._run_deferred()
        finally:
            with suppress(RuntimeError):  # It was not acquired.
                self._lock.release()

    def _run_deferred(self) -> None:
        with suppress(RuntimeError):
            if self.is_capturing():
                return
        postponed = []
        while self._deferred:
            # A wait will report a failed device. A finaliser may have taken the last action.
            with suppress(RuntimeError, IndexError):
                if not (action := self._deferred.popleft())():
                    postponed.append(action)
        self._deferred += postponed

    def wait_on_both(self, event: Any) -> bool:
        self.stream.wait_event(event)
        self.aux_stream.wait_event(event)
        return True

    def event_after(self, stream: Any) -> Any:
        """Return an event after the work on one of the pair's streams, leaving out captured work.

        Return None during a capture that another library has begun.
        """
        while True:
            captures = stream.captures
            if (event := stream.before_capture) is not None:
                return event
            event = self.device.record_unless_capturing(stream)
            if stream.captures == captures:
                return event

    def events_after_all_work(self) -> list[Any]:
        """Return an event for the default stream, and `event_after` for every pair's streams."""
        pairs = [pair for reference in list(self.device.pairs) if (pair := reference()) is not None]
        events = [one.event_after(each) for one in pairs for each in (one.stream, one.aux_stream)]
        return [self.device.record_default(), *events]

    def lazy_event(self) -> LazyEvent:
        return LazyEvent(self, next(self._positions))

    def follow(self, events: list[LazyEvent]) -> None:
        """Put later work on this pair after these events, with as few waits as will do."""
        for point in sorted(events, key=attrgetter("position"), reverse=True):
            other = point.pair
            if other is not self and self._followed.get(other._serial, -1) < point.position:
                self.stream.wait_event(point.record())
                self._followed[other._serial] = point.position


class LazyEvent:
    """A point in a stream, whose CUDA event is recorded only if something needs it.

    Reaching the point implies every point of the same stream with a lower position. That holds
    without a lock, as a position is taken after the work is queued and before the event is
    recorded. A late record only makes the event cover more.
    """

    __slots__ = ("_reusable", "event", "pair", "position")

    def __init__(self, pair: StreamPair, position: int) -> None:
        self._reusable: Any = None
        self.pair = pair
        self.position = position
        self.event: Any = None

    def record_as_user(self) -> None:
        """Record the event now. The caller must have acquired the pair, and know of no capture."""
        try:
            event = self.pair.idle_events.pop()
        except IndexError:
            event = self.pair.device.new_event()
        self.event = self._reusable = self.pair.stream.record(event)

    def try_record(self) -> Any:
        """Return the event, or None if it has to wait for the end of a capture."""
        if self.event is None and (event := self.pair.event_after(self.pair.stream)) is not None:
            self.event = event
        return self.event

    def record(self) -> Any:
        while (event := self.try_record()) is None:
            time.sleep(_POLL_SECONDS)  # Nothing signals the end of another library's capture.
        return event

    def __del__(self, is_collected: Callable[[object], bool] = gc.is_finalized) -> None:
        # The collector may have destroyed the event already.
        if self._reusable is not None and not is_collected(self):
            self.pair.idle_events.append(self._reusable)


@contextmanager
def side_stream(device: Device, after: Any = None) -> Iterator[None]:
    """Make current a stream that nobody captures, and wait for its work on leaving.

    The stream first waits for this thread's current stream, and for the event `after`.
    """
    with relaxed_capture_mode(), device.selected:
        try:
            stream = device.idle["side"].pop()
        except IndexError:
            stream = device.cupy.cuda.Stream(non_blocking=True)
        for event in (device.record_if_busy(), after):
            if event is not None:
                stream.wait_event(event)
        current = device.current_stream()
        try:
            with stream:
                yield
        finally:
            current.use()  # Leaving a `with` forgets a stream that was chosen by use().
            stream.synchronize()
            device.idle["side"].append(stream)
