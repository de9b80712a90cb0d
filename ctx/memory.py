"""Allocates arrays on any context, and copies between them."""

from __future__ import annotations

import operator
from contextlib import nullcontext
from typing import TYPE_CHECKING, Any

import numpy

from .context import Context, DeviceType, as_context
from .cuda.allocator import current_pair, keep_until_finished
from .cuda.capture import is_capturing
from .cuda.devices import Device, gpu_of, load_cupy
from .cuda.streams import side_stream

if TYPE_CHECKING:
    from collections.abc import Sequence
    from contextlib import AbstractContextManager

    from numpy.typing import DTypeLike

_GPU_TYPES = "?bBhHiIlLqQefdFD"


def empty(
    shape: int | Sequence[int], dtype: DTypeLike = float, ctx: Context | str | None = None
) -> Any:
    """Return an uninitialised array on `ctx`, which by default is the current context.

    It is a CuPy array on a GPU, and a NumPy array otherwise. On ``cpu_pinned`` its memory is
    page-locked. A negative size raises `ValueError`. A GPU or ``cpu_pinned`` raises `DeviceError`
    if CuPy or the device is missing, and `TypeError` for a dtype that holds Python objects.
    """
    context = as_context(ctx)
    if context.device_type is DeviceType.CPU:
        return numpy.empty(shape, dtype)
    device = Device(context)
    sizes = tuple(map(operator.index, numpy.atleast_1d(numpy.array(shape, object))))
    if any(size < 0 for size in sizes):
        raise ValueError(f"shape must not be negative: {shape}")
    if numpy.dtype(dtype).hasobject:
        raise TypeError(f"dtype must not hold Python objects: memory on {context} is uninitialised")
    with device.selected:
        if context.device_type is DeviceType.GPU:
            return device.cupy.empty(sizes, dtype)
        import cupyx

        pinned = cupyx.empty_pinned(sizes, dtype)
        keep_until_finished(pinned)  # A queued transfer does not keep the array alive.
        return pinned


def check_transfer(dst: Any, src: Any) -> None:
    """Raise `TypeError` or `ValueError` if `src` cannot be copied into `dst`."""
    for argument, array in (("dst", dst), ("src", src)):
        if not isinstance(array, numpy.ndarray) and gpu_of(array) is None:
            raise TypeError(f"{argument} must be a NumPy or CuPy array, not {type(array).__name__}")
    if dst.shape != src.shape:
        raise ValueError(f"dst has shape {dst.shape}, but src has shape {src.shape}")
    if not numpy.can_cast(src.dtype, dst.dtype, "same_kind"):
        raise TypeError(f"src has dtype {src.dtype}, which dst's {dst.dtype} cannot hold")
    if gpu_of(src) is not None and isinstance(dst, numpy.ndarray) and not dst.flags.writeable:
        raise ValueError("dst is read-only")
    for argument, array in (("dst", dst), ("src", src)):
        if gpu_of(array) is not None and not array.dtype.isnative and dst.dtype != src.dtype:
            raise TypeError(f"{argument} has dtype {array.dtype}, which a GPU cannot convert")


def transfer(dst: Any, src: Any) -> None:
    """Copy `src` into `dst`. Inside an op of the GPU concerned, the copy may only be queued."""
    check_transfer(dst, src)
    target, source = gpu_of(dst), gpu_of(src)
    device_id = source if target is None else target
    if device_id is None:
        numpy.copyto(dst, src)
        return
    if source not in (None, device_id) and not src.flags.c_contiguous:
        src = packed(src)  # Only a plain range of memory can cross between GPUs.
        keep_until_finished(src)
    with _on_gpu(device_id):
        if target is None:
            _download(dst, src)
        elif target == source:
            # CuPy may use memcpy, which forbids overlap.
            load_cupy().copyto(dst, src.copy() if _may_overlap(dst, src) else src)
        else:
            _upload(dst, src)


def packed(array: Any) -> Any:
    """Return a C-contiguous copy, on the array's own device."""
    device_id = gpu_of(array)
    with nullcontext() if device_id is None else _on_gpu(device_id):
        return array.copy()


def read_back(array: Any) -> Any:
    """Download a CuPy array after this thread's queued work, without disturbing any capture."""
    with _on_side_stream(array.device.id):
        return array.get()


def is_capturing_on(device_id: int) -> bool:
    """Whether a capture rules out using this thread's current stream on that GPU."""
    device = Device(Context.gpu(device_id))
    with device.current():
        return is_capturing(device.current_stream())


def _on_gpu(device_id: int) -> AbstractContextManager[object]:
    pair = current_pair()
    if pair is not None and pair.device.ctx.device_id == device_id:
        return nullcontext()
    return _on_side_stream(device_id)


def _on_side_stream(device_id: int) -> AbstractContextManager[object]:
    pair = current_pair()
    return side_stream(Device(Context.gpu(device_id)), pair and pair.event_after(pair.stream))


def _download(dst: Any, src: Any) -> None:
    if dst.flags.c_contiguous and dst.dtype == src.dtype:
        src.get(out=dst, blocking=False)
    else:
        numpy.copyto(dst, src.get())


def _upload(dst: Any, src: Any) -> None:
    """Copy from the host, or from a contiguous array on another GPU."""
    cupy, is_on_host = load_cupy(), isinstance(src, numpy.ndarray)
    if is_on_host and not (src.dtype.isnative and src.dtype.char in _GPU_TYPES):
        src = src.astype(dst.dtype, copy=False)
    is_plain = dst.flags.c_contiguous and dst.dtype == src.dtype
    buffer = dst if is_plain else cupy.empty(src.shape, src.dtype)
    if is_on_host:
        buffer.set(src)
    else:
        buffer.data.copy_from_device_async(src.data, src.nbytes)
    if buffer is not dst:
        cupy.copyto(dst, buffer)


def _may_overlap(a: Any, b: Any) -> bool:
    (a_start, a_end), (b_start, b_end) = _bounds(a), _bounds(b)
    return a_start < b_end and b_start < a_end


def _bounds(array: Any) -> tuple[int, int]:
    reaches = [(size - 1) * step for size, step in zip(array.shape, array.strides, strict=True)]
    start = array.data.ptr + sum(min(reach, 0) for reach in reaches)
    return start, start + sum(map(abs, reaches)) + array.itemsize
