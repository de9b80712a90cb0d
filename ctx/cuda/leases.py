"""Memory that ops have allocated, and how it goes back to its allocator.

CuPy's pool gives a dropped block straight back to the stream that allocated it, which would
overwrite it while another stream is still reading. So each block that an op allocates is wrapped
in a *lease*, which notices when the array is dropped. The block goes back to the pool only after
its *home*, the pair of streams that allocated it, has been made to wait for the readers.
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
        self.stream = stream  # The block was allocated on this stream.
        # Freeing unpooled memory is a CUDA call, which ``malloc_async`` queues on `stream`.
        self.is_pooled = type(pointer.mem).__name__ == "PooledMemory"
        self._events: tuple[Any, ...] = ()
        self._user: Any = None  # This stream was capturing when the block was dropped.
        self._has_unknown_users = False

    def follow_all(self) -> None:
        """Make the block's reuse wait for all the engine's streams, and for the default stream."""
        self._has_unknown_users = True

    def follow_current_stream(self) -> None:
        """Make the block's reuse wait for the work on this thread's current stream."""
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
        """Free the block behind its users' work, or return False if a capture prevents that."""
        home, events = self.home, list(self._events)
        if self._user is not None:
            is_default = not self._user.ptr
            record = home.device.record_unless_capturing
            events.append(home.device.record_default() if is_default else record(self._user))
        if self._has_unknown_users:
            events += home.events_after_all_work()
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
        """The memory of a lease. It forwards the methods that managed memory has."""

        def __getattr__(self, name: str) -> Any:
            if name not in ("advise", "identity", "prefetch"):
                raise AttributeError(name)
            return getattr(self.lease.pointer.mem, name)

    return LeasedMemory
