"""Keeps the engine's own CUDA calls from disturbing a stream capture.

Querying or synchronising a capturing stream invalidates the capture, and so does making it wait
for outside work. Unless a capture is in the relaxed mode, CUDA also refuses queries, waits and
frees that have nothing to do with it, on threads that have not chosen that mode for themselves.
"""

from __future__ import annotations

import ctypes
import functools
import sys
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from collections.abc import Iterator

_RELAXED = 2  # CU_STREAM_CAPTURE_MODE_RELAXED
_CAPTURE_IMPLICIT = 906  # cudaErrorStreamCaptureImplicit


@functools.cache
def _mode_exchange() -> Any:
    """Return the driver's function, which CuPy does not wrap, or None without NVIDIA's driver."""
    try:
        driver = ctypes.PyDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
        return driver.cuThreadExchangeStreamCaptureMode
    except (OSError, AttributeError):
        return None


def set_capture_mode(mode: int = _RELAXED) -> int:
    """Set this thread's capture mode, and return the previous mode."""
    value = ctypes.c_int(mode)
    if (exchange := _mode_exchange()) is not None:
        exchange(ctypes.byref(value))
    return value.value


@contextmanager
def relaxed_capture_mode() -> Iterator[None]:
    before = set_capture_mode()
    try:
        yield
    finally:
        if before != _RELAXED:
            set_capture_mode(before)


def is_capturing(stream: Any) -> bool:
    """Whether a capture rules out using `stream`.

    The legacy default stream is ruled out while any blocking stream is being captured.
    """
    try:
        return bool(stream.is_capturing())
    except RuntimeError as error:
        # CuPy reports an invalidated capture, which is still open, without a status.
        if getattr(error, "status", None) in (None, _CAPTURE_IMPLICIT):
            return True
        raise
