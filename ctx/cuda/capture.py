"""What keeps the engine's own CUDA calls from disturbing a stream capture.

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
    """CuPy does not wrap this function. A CuPy that is not on NVIDIA's driver goes without."""
    try:
        driver = ctypes.PyDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
        return driver.cuThreadExchangeStreamCaptureMode
    except (OSError, AttributeError):
        return None


def set_capture_mode(mode: int = _RELAXED) -> int:
    """Set this thread's mode, and return the one that it had."""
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

    That is also so for the legacy default stream while any blocking stream captures.
    """
    try:
        return bool(stream.is_capturing())
    except RuntimeError as error:
        # CuPy reports an invalidated capture, which is still open, without a status.
        if getattr(error, "status", None) in (None, _CAPTURE_IMPLICIT):
            return True
        raise
