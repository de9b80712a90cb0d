"""One op's use of a GPU: its current stream, its auxiliary stream and the memory that it drops.

CuPy's pool gives a dropped block straight back to the stream that allocated it, which would
overwrite it while another stream is still reading. So what ops allocate is leased, and whoever
drops a lease first makes sure that this cannot happen.
"""

from __future__ import annotations

import gc
import sys
import sysconfig
import threading
from contextlib import suppress
from functools import partial
from types import FunctionType, MethodType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable

    from .streams import Track


class _ThisThread(threading.local):
    launch: Launch | None = None


_this_thread = _ThisThread()

# There an object that another thread drops is finalised later, by the thread that made it.
_DROPS_ARE_DEFERRED = bool(sysconfig.get_config_var("Py_GIL_DISABLED"))


def is_launching() -> bool:
    return _this_thread.launch is not None


def keep_until_finished(thing: object) -> None:
    """If this thread is launching an op."""
    if _this_thread.launch is not None:
        _this_thread.launch.kept.append(thing)


def _holders_in(fn: object) -> list[object]:
    if isinstance(fn, partial):
        return [*fn.args, *fn.keywords.values(), *_holders_in(fn.func)]
    if isinstance(fn, MethodType):
        return [fn.__self__]
    if isinstance(fn, FunctionType):
        defaults = [*(fn.__defaults__ or ()), *(fn.__kwdefaults__ or {}).values()]
        return defaults + gc.get_referents(*(fn.__closure__ or ()))
    return [fn]


class Launch:
    def __init__(
        self, track: Track, allocate_when_short: Callable[[Callable[[], Any]], Any]
    ) -> None:
        self.track = track
        self.kept: list[object] = []  # until the device has done the op's work
        self._allocate_when_short = allocate_when_short
        self.identity = object()
        self._forks = 0
        self._kept_until_join: list[object] = []

    def keep(self, fn: object, args: Iterable[object], targets: Iterable[object]) -> None:
        """Keep these alive, and what they hold now, in case the op rebinds it."""
        holders = [*args, *targets, *_holders_in(fn)]
        self.kept += (fn, holders)
        held = gc.get_referents(*holders)
        self.kept += (held, gc.get_referents(*[part for part in held if type(part) is dict]))

    def run(self, fn: Callable[..., Any], *args: Any) -> Any:
        cuda = self.track.device.cupy.cuda
        outer, _this_thread.launch = _this_thread.launch, self
        self._allocator = cuda.get_allocator()
        with self.track.device.selected:
            current = cuda.get_current_stream()
            try:
                with self.track.stream, cuda.using_allocator(self._lease):
                    return fn(*args)
            finally:
                _this_thread.launch = outer
                current.use()  # leaving a `with` forgets a stream that was chosen by use()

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
            pointer = self._allocate_again(size)
        if not size or pointer.device_id != device.ctx.device_id:
            return pointer
        cuda = device.cupy.cuda
        lease = _Lease(pointer, self.track, self.identity)
        return cuda.MemoryPointer(
            cuda.UnownedMemory(pointer.ptr, size, lease, pointer.device_id), 0
        )

    def _allocate_again(self, size: int) -> Any:
        # Once the op's work so far is done, nothing that is dropped needs keeping for its sake.
        self.track.stream.synchronize()
        self.track.aux_stream.synchronize()
        taken_back = self.track.device.cupy.cuda.MemoryPointer
        launch, _this_thread.launch = _this_thread.launch, None
        try:
            self.kept = [thing for thing in self.kept if not isinstance(thing, taken_back)]
            return self._allocate_when_short(partial(self._allocator, size))
        finally:
            _this_thread.launch = launch


class _Lease:
    __slots__ = ("_home", "_maker", "_pointer")

    def __init__(self, pointer: object, home: Track, maker: object) -> None:
        self._pointer = pointer
        self._maker = maker
        self._home = home

    def __del__(self, is_finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
        home = self._home
        if is_finalizing() or home.device.is_inherited():
            return
        launch = _this_thread.launch
        is_maker = launch is not None and launch.identity is self._maker
        is_collected = gc.is_finalized(self)  # only the collector marks an object beforehand
        # Then this thread need not be the last that used the memory.
        if is_collected or (_DROPS_ARE_DEFERRED and not is_maker):
            with suppress(RuntimeError):
                home.follow_all()
        if launch is not None:
            launch.take_back(self._pointer, home)
        else:
            with suppress(RuntimeError):  # a failed device, which waits report
                if (event := home.device.record_if_busy()) is not None:
                    home.stream.wait_event(event)
                    home.aux_stream.wait_event(event)
