"""One op's use of a GPU: its current stream, its auxiliary stream and the memory that it drops."""

from __future__ import annotations

import gc
import sys
import sysconfig
import threading
from contextlib import suppress
from functools import partial
from types import FunctionType, MethodType
from typing import TYPE_CHECKING, Any

from .capture import is_capturing
from .leases import Block, leased_memory_class

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable

    from .streams import StreamPair


class _ThisThread(threading.local):
    call: GpuCall | None = None


_this_thread = _ThisThread()

# On free-threaded Python, an object that another thread drops may be finalised later, by the
# thread that made it.
_DROPS_ARE_DEFERRED = bool(sysconfig.get_config_var("Py_GIL_DISABLED"))

_LARGE = 2**20  # Allocations of this many bytes are cached apart from smaller ones.


def current_pair() -> StreamPair | None:
    """Return the streams of the GPU op whose function this thread is in, or None."""
    return None if _this_thread.call is None else _this_thread.call.pair


def keep_until_finished(thing: object) -> None:
    """If this thread is in a GPU op's function, keep `thing` alive until the op's work is done."""
    if _this_thread.call is not None:
        _this_thread.call.kept.append(thing)


def bound_to(fn: object, with_closure: bool) -> list[object]:
    """Return the objects that a callable holds, such as its bound arguments and defaults."""
    if isinstance(fn, partial):
        return [*fn.args, *fn.keywords.values(), *bound_to(fn.func, with_closure)]
    if isinstance(fn, MethodType):
        return [fn.__self__]
    if isinstance(fn, FunctionType):
        defaults = [*(fn.__defaults__ or ()), *(fn.__kwdefaults__ or {}).values()]
        return defaults + (gc.get_referents(*(fn.__closure__ or ())) if with_closure else [])
    return [fn]


class GpuCall:
    """The call of one op's function on a pair of streams."""

    def __init__(
        self, pair: StreamPair, allocate_when_short: Callable[[Callable[[], Any]], Any]
    ) -> None:
        self.pair = pair
        self.kept: list[object] = []  # These live until the device has done the op's work.
        self._allocate_when_short = allocate_when_short
        self.identity = object()  # A lease holds this token, so that it does not keep the call.
        self._forks = 0  # This many blocks that use the auxiliary stream are open.
        self._kept_until_join: list[object] = []

    def keep(self, fn: object, args: Iterable[object], targets: Iterable[object]) -> None:
        """Keep these objects alive, and also what they now hold, which the op might replace."""
        holders = [*args, *targets, *bound_to(fn, with_closure=True)]
        self.kept += (fn, holders)
        held = gc.get_referents(*holders)
        self.kept += (held, gc.get_referents(*[part for part in held if type(part) is dict]))

    def run(self, fn: Callable[..., Any], *args: Any) -> Any:
        """Call `fn` with the op's device and stream current, and lease what it allocates."""
        device = self.pair.device
        if _this_thread.call is not None or not device.owns_thread():
            with device.selected:
                return self._run(fn, args)
        try:
            return self._run(fn, args)
        finally:
            device.selected.use()  # The function may have chosen another device.

    def _run(self, fn: Callable[..., Any], args: tuple[Any, ...]) -> Any:
        device = self.pair.device
        cuda = device.cupy.cuda
        self._allocator = cuda.get_allocator()
        current = device.current_stream()
        outer, _this_thread.call = _this_thread.call, self
        try:
            with self.pair.stream, cuda.using_allocator(self._lease):
                return fn(*args)
        finally:
            _this_thread.call = outer
            # Leaving a `with` forgets a stream that was chosen by use().
            if device.current_stream() != current:
                with device.selected:
                    current.use()

    def fork(self) -> None:
        """Make the auxiliary stream wait for the work so far on the op's stream."""
        self.pair.aux_stream.wait_event(self.pair.device.record(self.pair.stream))
        self._forks += 1

    def join(self) -> None:
        """Make the op's stream wait for the work so far on the auxiliary stream."""
        self.pair.stream.wait_event(self.pair.device.record(self.pair.aux_stream))
        self._forks -= 1
        if not self._forks:
            self._kept_until_join.clear()
            self.pair.run_deferred(is_user=True)

    def take_back(self, block: Block, is_temporary: bool) -> None:
        """Free a block that was dropped during this call, or keep it while work may be using it.

        A block is *temporary* if this call both allocated it and dropped it.
        """
        if block.home is not self.pair:
            self.kept.append(block)
        elif self._forks:
            self._kept_until_join.append(block)
        elif is_temporary and block.stream is self.pair.stream:
            # This frees the block in stream order, so it is safe during a capture too.
            block.pointer = None
        else:
            block.free()
            self.pair.run_deferred(is_user=True)

    def _lease(self, size: int) -> Any:
        device = self.pair.device
        self.pair.run_deferred(is_user=True)
        pointer = self._allocate(size)
        # A deferred action may make the stream wait for the previous users of this very block.
        self.pair.run_deferred(is_user=True, may_block=True)
        if not size or pointer.device_id != device.ctx.device_id:
            return pointer
        cuda = device.cupy.cuda
        lease = _Lease(pointer, self.pair, self.identity)
        memory = leased_memory_class(cuda.UnownedMemory)(
            pointer.ptr, size, lease, pointer.device_id
        )
        memory.lease = lease
        return cuda.MemoryPointer(memory, 0)

    def _allocate(self, size: int) -> Any:
        pair = self.pair
        cupy = pair.device.cupy
        pool = cupy.get_default_memory_pool()
        if size < _LARGE or self._allocator != pool.malloc:
            return self._allocate_or_wait(partial(self._allocator, size))
        allocate = partial(self._allocate_large, size)
        # Predict a shortage, because the pool runs the garbage collector before it reports one.
        is_short = 0 < (pool.get_limit() or pair.pool_capacity) < pool.used_bytes() + size
        pointer = self._allocate_again(allocate) if is_short else self._allocate_or_wait(allocate)
        if (pool_size := pool.total_bytes()) != pair.pool_size:
            pair.pool_size = pool_size
            pair.pool_capacity = pool_size + cupy.cuda.runtime.memGetInfo()[0]
        return pointer

    def _allocate_or_wait(self, allocate: Callable[[], Any]) -> Any:
        try:
            return allocate()
        except (MemoryError, RuntimeError) as error:
            if not self.pair.device.is_out_of_memory(error):
                raise
        return self._allocate_again(allocate)

    def _allocate_large(self, size: int) -> Any:
        """Keep large blocks in an arena of their own, where no small array can split and pin one.

        The pool has an arena for each stream, so an idle stream serves as the key of a second one.
        """
        cuda, pair = self.pair.device.cupy.cuda, self.pair
        stream = cuda.get_current_stream()
        if stream is not pair.stream and stream is not pair.aux_stream:
            return self._allocator(size)
        if stream.ptr not in pair.large_arenas:
            pair.large_arenas[stream.ptr] = cuda.Stream(non_blocking=True)
        try:
            pair.large_arenas[stream.ptr].use()
            return self._allocator(size)
        finally:
            stream.use()

    def _allocate_again(self, allocate: Callable[[], Any]) -> Any:
        pair = self.pair
        if not (pair.is_capturing() or is_capturing(pair.device.current_stream())):
            # Once the op's queued work is done, the blocks that were kept for it can be freed.
            pair.stream.synchronize()
            pair.aux_stream.synchronize()
            self.kept = [thing for thing in self.kept if not isinstance(thing, Block)]
            self._kept_until_join.clear()
            return self._wait_for_memory(allocate, None)
        return self._wait_for_memory(allocate, self)

    def _wait_for_memory(self, allocate: Callable[[], Any], call: GpuCall | None) -> Any:
        """Try `allocate` again while other ops free memory.

        Blocks that this thread drops meanwhile go to `call`, or are freed if `call` is None.
        """
        pair = self.pair

        def try_once() -> Any:
            for reference in list(pair.device.pairs):
                if (other := reference()) is not None:
                    other.run_deferred(is_user=other is pair)
            return allocate()

        outer, _this_thread.call = _this_thread.call, call
        try:
            return self._allocate_when_short(try_once)
        finally:
            _this_thread.call = outer


class _Lease:
    """Owns a leased block. The thread that drops the lease decides what the block must wait for."""

    __slots__ = ("_home", "_maker", "_stream", "pointer")

    def __init__(self, pointer: Any, home: StreamPair, maker: object) -> None:
        self.pointer, self._home, self._maker = pointer, home, maker
        self._stream = home.device.current_stream()

    def __del__(self, is_finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
        if is_finalizing() or self._home.device.is_inherited():
            return
        block = Block(self.pointer, self._home, self._stream)
        self.pointer = None
        call = _this_thread.call
        is_maker = call is not None and call.identity is self._maker
        is_collected = gc.is_finalized(self)  # Only the collector marks an object beforehand.
        # In these cases another thread may have been the last to use the memory.
        if is_collected or (_DROPS_ARE_DEFERRED and not is_maker):
            block.follow_all()
        if call is not None:
            call.take_back(block, is_maker and not is_collected)
        else:
            with suppress(RuntimeError):  # If the device has failed, a wait will report that.
                block.follow_current_stream()
            block.free()
