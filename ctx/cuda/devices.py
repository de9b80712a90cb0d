"""Finds CuPy and the GPUs, on first need."""

from __future__ import annotations

import os
import sys
from typing import Any

from ..context import Context
from ..errors import DeviceError

_NO_DEVICE = 100  # cudaErrorNoDevice
# After these, CUDA refuses all work on the device until the process ends.
_FATAL = {226, 700, 702, 710, 714, 715, 716, 717, 718, 719, 721, 810, 911}

_started_in: int | None = None  # the process that first used CUDA


def load_cupy() -> Any:
    try:
        import cupy
    except ImportError as error:
        raise DeviceError(
            "CuPy is missing; install depengine's extra for your CUDA version, cuda12 or cuda13"
        ) from error
    return cupy


def gpu_of(array: Any) -> int | None:
    """The device of a CuPy array, or None for anything else."""
    # CuPy may be in the middle of its import.
    is_cupy = isinstance(array, getattr(sys.modules.get("cupy"), "ndarray", ()))
    return array.device.id if is_cupy else None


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
    """How many GPUs this process can use: 0 without CuPy or a driver."""
    try:
        return _count_gpus()
    except DeviceError:
        return 0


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
        self.selected = self.cupy.cuda.Device(ctx.device_id)  # a context manager
        self.pairs: list[Any] = []  # weak references

    def is_inherited(self) -> bool:
        return _started_in != os.getpid()

    def record(self, stream: Any) -> Any:
        """An event that follows what is queued on `stream`. Waiting for it does not spin."""
        with self.selected:
            return stream.record(self.cupy.cuda.Event(block=True, disable_timing=True))

    def record_if_busy(self) -> Any:
        """An event that follows the work on this thread's current stream, if there is any."""
        with self.selected:
            stream = self.cupy.cuda.get_current_stream()
            return None if stream.done else self.record(stream)

    def record_foreign(self, stream: Any) -> Any:
        """As `record`, for a CuPy stream of any device, or another library's on this one."""
        cuda = self.cupy.cuda
        if not isinstance(stream, cuda.Stream):
            stream = cuda.Stream.from_external(stream)
        with self.selected if stream.device_id < 0 else cuda.Device(stream.device_id):
            return stream.record(cuda.Event(disable_timing=True))

    def is_fatal(self, error: BaseException) -> bool:
        cuda = self.cupy.cuda
        kinds = (cuda.runtime.CUDARuntimeError, cuda.driver.CUDADriverError)
        return isinstance(error, kinds) and error.status in _FATAL
