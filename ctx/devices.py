"""Finds CuPy and the GPUs, on first need."""

from __future__ import annotations

from typing import Any

from .context import Context
from .errors import DeviceError

_NO_DEVICE = 100  # cudaErrorNoDevice


def load_cupy() -> Any:
    try:
        import cupy
    except ImportError as error:
        raise DeviceError(
            "CuPy is missing; install the one for your CUDA version, such as cupy-cuda13x"
        ) from error
    return cupy


def _count_gpus() -> int:
    runtime = load_cupy().cuda.runtime
    try:
        return int(runtime.getDeviceCount())
    except runtime.CUDARuntimeError as error:
        if error.status == _NO_DEVICE:
            return 0
        raise DeviceError(f"the NVIDIA driver is missing or unusable ({error})") from error


def num_gpus() -> int:
    """How many GPUs this process can use: 0 without CuPy or a driver."""
    try:
        return _count_gpus()
    except DeviceError:
        return 0


def require_gpu(ctx: Context) -> None:
    try:
        count = _count_gpus()
    except DeviceError as error:
        raise DeviceError(f"cannot use {ctx}: {error}") from error.__cause__
    if ctx.device_id >= count:
        raise DeviceError(f"cannot use {ctx}: the device is missing; {count} GPU(s) are visible")
