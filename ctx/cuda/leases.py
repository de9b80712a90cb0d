"""Memory that ops have allocated, and how it goes back to its allocator.

CuPy's pool gives a dropped block straight back to the stream that allocated it, which would
overwrite it while another stream is still reading. So what ops allocate is leased, and the block
is freed only once that stream waits for the readers.
"""

from __future__ import annotations

import functools
import sys
from typing import TYPE_CHECKING, Any

from .capture import is_capturing

if TYPE_CHECKING:
    from collections.abc import Callable

    from .streams import StreamPair


class Block:
    """The memory of a dropped array. Dropping the block in turn calls `free`."""

    __slots__ = ("_events", "_has_unknown_users", "_user", "home", "is_pooled", "pointer", "stream")

    def __init__(self, pointer: Any, home: StreamPair, stream: Any) -> None:
        self.pointer, self.home = pointer, home
        self.stream = stream  # It was allocated on this one.
        # Freeing any other memory is a CUDA call, and with ``malloc_async`` one on `stream`.
        self.is_pooled = type(pointer.mem).__name__ == "PooledMemory"
        self._events: tuple[Any, ...] = ()
        self._user: Any = None  # This stream was capturing when the block was dropped.
        self._has_unknown_users = False

    def follow_all(self) -> None:
        """Any of the engine's streams, or the default one, may still be using the block."""
        self._has_unknown_users = True

    def follow_current_stream(self) -> None:
        device = self.home.device
        with device.current():
            if is_capturing(device.current_stream()):
                self._user = device.current_stream()
            elif (event := device.record_if_busy()) is not None:
                self._events = (event,)

    def free(self) -> None:
        if self.is_pooled and not (self._events or self._has_unknown_users or self._user):
            self.pointer = None
        else:
            self.home.when_free(self._free_in_order)

    def _free_in_order(self) -> bool:
        home, events = self.home, list(self._events)
        if self._user is not None:
            is_default = not self._user.ptr
            record = home.device.record_unless_capturing
            events.append(home.device.record_default() if is_default else record(self._user))
        if self._has_unknown_users:
            events += home.mark_all()
        is_foreign = not self.is_pooled and self.stream not in (home.stream, home.aux_stream)
        with home.device.current():
            if None in events or (is_foreign and is_capturing(self.stream)):
                return False
            for event in events:
                home.wait_on_both(event)
            if not self.is_pooled and self.stream is not home.stream:
                self.stream.wait_event(home.device.record(home.stream))
        self.pointer = None
        return True

    def __del__(self, is_finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
        if self.pointer is not None and not (is_finalizing() or self.home.device.is_inherited()):
            self.free()


@functools.cache
def leased_memory_class(base: type) -> type:
    class LeasedMemory(base):  # type: ignore[misc]
        """It passes for the memory that it wraps, so that managed memory keeps its methods."""

        def __getattr__(self, name: str) -> Any:
            if name not in ("advise", "identity", "prefetch"):
                raise AttributeError(name)
            return getattr(self.lease.pointer.mem, name)

    return LeasedMemory
