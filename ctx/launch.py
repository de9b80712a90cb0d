"""One op's use of a GPU: its current stream, its auxiliary stream and the memory that it drops.

CuPy's pool gives a dropped block straight back to the stream that allocated it, which would
overwrite it while another stream is still reading. So what ops allocate is leased, and whoever
drops a lease first makes sure that this cannot happen.
"""

from __future__ import annotations

import gc
import sys
import threading
from contextlib import suppress
from types import FunctionType, MethodType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable

    from .streams import Track


class _ThisThread(threading.local):
    launch: Launch | None = None
    queues_work = True  # outside any op, on its current stream


_this_thread = _ThisThread()


def queues_no_work() -> None:
    """Declare that this thread, outside ops, puts nothing on a GPU."""
    _this_thread.queues_work = False


class Launch:
    def __init__(self, track: Track, make_room: Callable[[], None]) -> None:
        self.track = track
        self.kept: list[object] = []  # until the device has done the op's work
        self._make_room = make_room
        self._forks = 0
        self._kept_until_join: list[object] = []

    def keep(self, fn: object, args: Iterable[object], targets: Iterable[object]) -> None:
        """Keep these alive, and what they hold now, in case the op rebinds it."""
        holders = [*args, *targets]
        self.kept += (fn, holders)
        if isinstance(fn, MethodType):
            holders.append(fn.__self__)
        elif isinstance(fn, FunctionType) and fn.__closure__:
            holders += gc.get_referents(*fn.__closure__)
        held = gc.get_referents(*holders)
        self.kept += (held, gc.get_referents(*[part for part in held if type(part) is dict]))

    def run(self, fn: Callable[..., Any], *args: Any) -> Any:
        cuda = self.track.device.cupy.cuda
        outer, _this_thread.launch = _this_thread.launch, self
        self._allocator = cuda.get_allocator()
        try:
            with self.track.device.selected, self.track.stream, cuda.using_allocator(self._lease):
                return fn(*args)
        finally:
            _this_thread.launch = outer

    def fork(self) -> None:
        self.track.aux_stream.wait_event(self.track.device.record(self.track.stream))
        self._forks += 1

    def join(self) -> None:
        self.track.stream.wait_event(self.track.device.record(self.track.aux_stream))
        self._forks -= 1
        if not self._forks:
            self._kept_until_join.clear()

    def take_back(self, pointer: object, home: Track) -> None:
        if home is not self.track:
            self.kept.append(pointer)
        elif self._forks:
            self._kept_until_join.append(pointer)

    def _lease(self, size: int) -> Any:
        device = self.track.device
        try:
            pointer = self._allocator(size)
        except MemoryError:
            self._make_room()  # a sequential program would have freed what launched ops hold
            pointer = self._allocator(size)
        if not size or pointer.device_id != device.ctx.device_id:
            return pointer
        cuda = device.cupy.cuda
        lease = _Lease(pointer, self.track)
        return cuda.MemoryPointer(
            cuda.UnownedMemory(pointer.ptr, size, lease, pointer.device_id), 0
        )


class _Lease:
    __slots__ = ("_home", "_pointer")

    def __init__(self, pointer: object, home: Track) -> None:
        self._pointer = pointer
        self._home = home

    def __del__(self, is_finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
        home = self._home
        if is_finalizing() or home.device.is_inherited():
            return
        if _this_thread.launch is not None:
            _this_thread.launch.take_back(self._pointer, home)
        elif _this_thread.queues_work:
            with suppress(RuntimeError):  # a failed device, which waits report
                if (event := home.device.record_if_busy()) is not None:
                    home.stream.wait_event(event)
