"""Allocates arrays on any context, and copies between them."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy

from .context import Context, DeviceType, as_context
from .cuda.allocator import is_in_gpu_op, keep_until_finished
from .cuda.devices import Device, gpu_of, load_cupy

if TYPE_CHECKING:
    from collections.abc import Sequence

    from numpy.typing import DTypeLike


def empty(
    shape: int | Sequence[int], dtype: DTypeLike = float, ctx: Context | str | None = None
) -> Any:
    """An uninitialised array: CuPy's on a GPU, else NumPy's, page-locked for ``cpu_pinned``."""
    context = as_context(ctx)
    if context.device_type is DeviceType.CPU:
        return numpy.empty(shape, dtype)
    device = Device(context)
    with device.selected:
        if context.device_type is DeviceType.GPU:
            return device.cupy.empty(shape, dtype)
        import cupyx

        pinned = cupyx.empty_pinned(shape, dtype)
        keep_until_finished(pinned)  # a transfer does not
        return pinned


def check_transfer(dst: Any, src: Any) -> None:
    for argument, array in (("dst", dst), ("src", src)):
        if not isinstance(array, numpy.ndarray) and gpu_of(array) is None:
            raise TypeError(f"{argument} must be a NumPy or CuPy array, not {type(array).__name__}")
    if dst.shape != src.shape:
        raise ValueError(f"dst has shape {dst.shape}, but src has shape {src.shape}")
    if not numpy.can_cast(src.dtype, dst.dtype, "same_kind"):
        raise TypeError(f"src has dtype {src.dtype}, which dst's {dst.dtype} cannot hold")


def transfer(dst: Any, src: Any) -> None:
    """Copy on the current stream. Outside a GPU op, also wait for that."""
    check_transfer(dst, src)
    target, source = gpu_of(dst), gpu_of(src)
    if target is None and source is None:
        numpy.copyto(dst, src)
        return
    cupy = load_cupy()
    is_plain = dst.flags.c_contiguous and dst.dtype == src.dtype
    with cupy.cuda.Device(source if target is None else target):
        if target is None and is_plain:
            src.get(out=dst, blocking=False)
        elif target is None:
            numpy.copyto(dst, src.get())
        elif target == source:
            cupy.copyto(dst, src)
        else:
            buffer = dst if is_plain else cupy.empty(src.shape, src.dtype)
            if source is None:
                buffer.set(src)
            else:
                buffer.data.copy_from_device_async(src.data, src.nbytes)
            if buffer is not dst:
                cupy.copyto(dst, buffer)
        if not is_in_gpu_op():
            cupy.cuda.get_current_stream().synchronize()
