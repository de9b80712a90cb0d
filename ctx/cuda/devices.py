"""Finds CuPy and the GPUs when they are first needed, and records events on them."""

from __future__ import annotations

import os
import sys
import threading
from collections import defaultdict, deque
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

from ..context import Context
from ..errors import DeviceError
from .capture import is_capturing, relaxed_capture_mode, set_capture_mode

if TYPE_CHECKING:
    from collections.abc import Iterator

_NO_MEMORY = 2  # cudaErrorMemoryAllocation
_NO_DEVICE = 100  # cudaErrorNoDevice
# After these, CUDA refuses all work on the device until the process ends.
_FATAL = {226, 700, 702, 710, 714, 715, 716, 717, 718, 719, 721, 810, 911}

_started_in: int | None = None  # This is the process that first used CUDA.


def load_cupy() -> Any:
    try:
        import cupy
    except ImportError as error:
        raise DeviceError(
            "CuPy is missing; install depengine's extra for your CUDA version, cuda12 or cuda13"
        ) from error
    return cupy


def gpu_of(array: Any) -> int | None:
    """Return the device number of a CuPy array, or None for anything else."""
    # CuPy may be in the middle of its import.
    is_cupy = isinstance(array, getattr(sys.modules.get("cupy"), "ndarray", ()))
    return array.device.id if is_cupy else None


class _Lifetime:
    """A token that lives as long as one allocation. Unlike CuPy's memory, it can be weakly held."""


def owner_of(array: Any) -> object | None:
    """Return an object that stands for the whole allocation behind a CuPy array.

    Return None if another library owns the memory. The array's ``base`` would not do, since
    ``as_strided`` and other functions make views that have no base.
    """
    memory: object = array.data.mem
    kinds = [kind.__name__ for kind in type(memory).__mro__]
    if ("UnownedMemory" in kinds or "DLPackMemory" in kinds) and "LeasedMemory" not in kinds:
        return None
    if hasattr(memory, "__dict__"):
        lifetime: object = vars(memory).setdefault("_depengine_lifetime", _Lifetime())
        return lifetime
    return memory


def _count_gpus() -> int:
    global _started_in
    if _started_in not in (None, os.getpid()):
        raise DeviceError("CUDA does not work after a fork; use multiprocessing's 'spawn' method")
    runtime = load_cupy().cuda.runtime
    try:
        count = int(runtime.getDeviceCount())
    except runtime.CUDARuntimeError as error:
        if error.status == _NO_DEVICE:
            return 0
        raise DeviceError(f"the NVIDIA driver is missing or unusable ({error})") from error
    _started_in = os.getpid()
    return count


def num_gpus() -> int:
    """Return how many GPUs this process can use. Without CuPy or a driver, return 0."""
    try:
        return _count_gpus()
    except DeviceError:
        return 0


class _ThisThread(threading.local):
    device: Device | None = None  # The engine's own threads each serve one device.


_this_thread = _ThisThread()


class _DeviceState:
    """The state of one GPU that all engines share."""

    def __init__(self, selected: Any, cuda: Any) -> None:
        self.pairs: list[Any] = []  # These are weak references to every `StreamPair` on the GPU.
        # CuPy's pool caches memory for each stream, so streams are reused rather than replaced.
        self.idle: defaultdict[str, deque[Any]] = defaultdict(deque)

        self.context = 0

        def open_context() -> None:
            selected.use()
            self.context = cuda.driver.ctxGetCurrent()

        def try_to_open_context() -> None:
            with suppress(RuntimeError):  # The caller tries again, and gets the error.
                open_context()

        if cuda.runtime.getDevice() != selected.id:
            # On this thread, switching back would open a context on the previous device.
            opener = threading.Thread(target=try_to_open_context, name="depengine-context")
            with suppress(RuntimeError):  # No thread can start during the exit.
                opener.start()
                opener.join()
        if not self.context:
            with selected:
                open_context()


_states: dict[tuple[object, int], _DeviceState] = {}


class Device:
    """One GPU. Any thread may call any method."""

    def __init__(self, ctx: Context) -> None:
        try:
            count = _count_gpus()
        except DeviceError as error:
            raise DeviceError(f"cannot use {ctx}: {error}") from error.__cause__
        if ctx.device_id >= count:
            raise DeviceError(f"cannot use {ctx}: the device is missing; {count} are visible")
        self.ctx = ctx
        self.cupy = load_cupy()
        self.selected = self.cupy.cuda.Device(ctx.device_id)  # This is a context manager.
        key = self.cupy, ctx.device_id
        state = _states.get(key) or _states.setdefault(
            key, _DeviceState(self.selected, self.cupy.cuda)
        )
        self.pairs, self.idle, self._context = state.pairs, state.idle, state.context

    def is_inherited(self) -> bool:
        """Whether this process is a forked child, in which CUDA does not work."""
        return _started_in != os.getpid()

    def adopt_thread(self) -> None:
        """Make this one of the engine's threads for this device."""
        self.selected.use()
        set_capture_mode()
        _this_thread.device = self

    def owns_thread(self) -> bool:
        return _this_thread.device is not None and _this_thread.device.ctx == self.ctx

    @contextmanager
    def current(self) -> Iterator[None]:
        """Make the device's CUDA context current, which is enough for calls on streams and events.

        Entering `selected` would work too, but leaving it opens a context on the previous device,
        and that context takes memory.
        """
        driver = self.cupy.cuda.driver
        before = driver.ctxGetCurrent()
        if before == self._context:
            yield
            return
        try:
            driver.ctxSetCurrent(self._context)
            yield
        finally:
            driver.ctxSetCurrent(before)

    def current_stream(self) -> Any:
        return self.cupy.cuda.get_current_stream(self.ctx.device_id)

    def new_event(self, is_timed: bool = False) -> Any:
        """Return an unrecorded event. A thread that waits for it sleeps rather than spins."""
        with self.current():
            return self.cupy.cuda.Event(block=True, disable_timing=not is_timed)

    def record(self, stream: Any, is_timed: bool = False) -> Any:
        """Return an event after the work on `stream`, which no other thread may be capturing."""
        with self.current():
            return stream.record(self.cupy.cuda.Event(block=True, disable_timing=not is_timed))

    def record_unless_capturing(self, stream: Any, is_timed: bool = False) -> Any:
        """Return an event after the work on `stream`, or None if any thread is capturing it."""
        with self.current():
            if is_capturing(stream):
                return None
            event = self.record(stream, is_timed)
            # Recording does no harm to a capture that has just begun, but using the event would.
            return None if is_capturing(stream) else event

    def record_default(self) -> Any:
        """Return an event after the legacy default stream's work, even during a capture."""
        with self.current():
            return self.record(self.cupy.cuda.Stream())  # A blocking stream waits for it.

    def record_if_busy(self) -> Any:
        """Return an event after the work on this thread's current stream, or None if it is idle.

        CUDA cannot tell what a stream had queued before its capture began. So during a capture,
        the event follows the default stream instead.
        """
        stream = self.current_stream()
        with self.current():
            if is_capturing(stream):
                return self.record_default()
            with relaxed_capture_mode():
                return None if stream.done else self.record(stream)

    def record_foreign(self, stream: Any) -> Any:
        """Return an event after the work on a user's stream. Raise `DeviceError` during a capture.

        The stream may be CuPy's on any device, or another library's on this device.
        """
        cuda = self.cupy.cuda
        if not isinstance(stream, cuda.Stream):
            stream = cuda.Stream.from_external(stream)
        device = self if stream.device_id < 0 else Device(Context.gpu(stream.device_id))
        event = device.record_unless_capturing(stream)
        if event is None:
            raise DeviceError("the stream is being captured; end the capture first")
        return event

    def is_out_of_memory(self, error: BaseException) -> bool:
        """Whether this is a `MemoryError`, or CUDA's own error, which ``malloc_async`` raises."""
        return isinstance(error, MemoryError) or getattr(error, "status", None) == _NO_MEMORY

    def is_fatal(self, error: BaseException) -> bool:
        cuda = self.cupy.cuda
        kinds = (cuda.runtime.CUDARuntimeError, cuda.driver.CUDADriverError)
        return isinstance(error, kinds) and error.status in _FATAL
