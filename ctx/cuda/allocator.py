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

    from .streams import StreamPair


class _ThisThread(threading.local):
    call: GpuCall | None = None


_this_thread = _ThisThread()

# There an object that another thread drops is finalised later, by the thread that made it.
_DROPS_ARE_DEFERRED = bool(sysconfig.get_config_var("Py_GIL_DISABLED"))


def is_in_gpu_op() -> bool:
    return _this_thread.call is not None


def keep_until_finished(thing: object) -> None:
    """If this thread is in the function of a GPU op."""
    if _this_thread.call is not None:
        _this_thread.call.kept.append(thing)


def _holders_in(fn: object) -> list[object]:
    if isinstance(fn, partial):
        return [*fn.args, *fn.keywords.values(), *_holders_in(fn.func)]
    if isinstance(fn, MethodType):
        return [fn.__self__]
    if isinstance(fn, FunctionType):
        defaults = [*(fn.__defaults__ or ()), *(fn.__kwdefaults__ or {}).values()]
        return defaults + gc.get_referents(*(fn.__closure__ or ()))
    return [fn]


class GpuCall:
    """The call of one op's function on a pair of streams."""

    def __init__(
        self, pair: StreamPair, allocate_when_short: Callable[[Callable[[], Any]], Any]
    ) -> None:
        self.pair = pair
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
        cuda = self.pair.device.cupy.cuda
        outer, _this_thread.call = _this_thread.call, self
        self._allocator = cuda.get_allocator()
        with self.pair.device.selected:
            current = cuda.get_current_stream()
            try:
                with self.pair.stream, cuda.using_allocator(self._lease):
                    return fn(*args)
            finally:
                _this_thread.call = outer
                current.use()  # leaving a `with` forgets a stream that was chosen by use()

    def fork(self) -> None:
        self.pair.aux_stream.wait_event(self.pair.device.record(self.pair.stream))
        self._forks += 1

    def join(self) -> None:
        self.pair.stream.wait_event(self.pair.device.record(self.pair.aux_stream))
        self._forks -= 1
        if not self._forks:
            self._kept_until_join.clear()

    def take_back(self, pointer: object, home: StreamPair) -> None:
        if home is not self.pair:
            self.kept.append(pointer)
        elif self._forks:
            self._kept_until_join.append(pointer)

    def _lease(self, size: int) -> Any:
        device = self.pair.device
        try:
            pointer = self._allocator(size)
        except MemoryError:
            pointer = self._allocate_again(size)
        if not size or pointer.device_id != device.ctx.device_id:
            return pointer
        cuda = device.cupy.cuda
        lease = _Lease(pointer, self.pair, self.identity)
        return cuda.MemoryPointer(
            cuda.UnownedMemory(pointer.ptr, size, lease, pointer.device_id), 0
        )

    def _allocate_again(self, size: int) -> Any:
        # Once the op's work so far is done, nothing that is dropped needs keeping for its sake.
        self.pair.stream.synchronize()
        self.pair.aux_stream.synchronize()
        taken_back = self.pair.device.cupy.cuda.MemoryPointer
        call, _this_thread.call = _this_thread.call, None
        try:
            self.kept = [thing for thing in self.kept if not isinstance(thing, taken_back)]
            self._kept_until_join.clear()
            return self._allocate_when_short(partial(self._allocator, size))
        finally:
            _this_thread.call = call


class _Lease:
    __slots__ = ("_home", "_maker", "_pointer")

    def __init__(self, pointer: object, home: StreamPair, maker: object) -> None:
        self._pointer = pointer
        self._maker = maker
        self._home = home

    def __del__(self, is_finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
        home = self._home
        if is_finalizing() or home.device.is_inherited():
            return
        call = _this_thread.call
        is_maker = call is not None and call.identity is self._maker
        is_collected = gc.is_finalized(self)  # only the collector marks an object beforehand
        # Then this thread need not be the last that used the memory.
        if is_collected or (_DROPS_ARE_DEFERRED and not is_maker):
            with suppress(RuntimeError):
                home.follow_all()
        if call is not None:
            call.take_back(self._pointer, home)
        else:
            with suppress(RuntimeError):  # a failed device, which waits report
                if (event := home.device.record_if_busy()) is not None:
                    home.stream.wait_event(event)
                    home.aux_stream.wait_event(event)
