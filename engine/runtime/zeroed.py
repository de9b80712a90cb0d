"""Makes NumPy fill new arrays with zeros, so that ``numpy.empty`` is the same in every run."""

from __future__ import annotations

import ctypes
import sys
import threading
from contextlib import suppress
from ctypes import PYFUNCTYPE, c_char_p, c_void_p, py_object, pythonapi

_SET_HANDLER = 304  # This is the place of `PyDataMem_SetHandler` in NumPy's C API.
_RAW_DOMAIN = 0
_NAME = b"mem_handler"


class _Allocator(ctypes.Structure):
    """CPython and NumPy lay this out alike."""

    _fields_ = tuple((name, c_void_p) for name in ("ctx", "malloc", "calloc", "realloc", "free"))


class _Handler(ctypes.Structure):
    _fields_ = (("name", ctypes.c_char * 127), ("version", ctypes.c_uint8), ("use", _Allocator))


def zero_new_arrays() -> None:
    """Zero the new arrays of this thread and of later threads, or do nothing if NumPy differs."""
    with suppress(AttributeError, KeyError):
        _install(sys.modules["numpy._core._multiarray_umath"]._ARRAY_API)


def _install(api: object) -> None:
    handler = _Handler(b"depengine_zeros", 1)
    pythonapi.PyMem_GetAllocator(_RAW_DOMAIN, ctypes.byref(handler.use))
    if handler.use.ctx:  # Python's debugging allocator needs this field for itself.
        return
    # NumPy calls malloc(ctx, size), which thus becomes calloc(1, size).
    handler.use.ctx, handler.use.malloc = 1, ctypes.cast(pythonapi.PyMem_RawCalloc, c_void_p)
    pythonapi.Py_IncRef(py_object((handler, _NAME)))  # Arrays may outlive this module.
    new_capsule = PYFUNCTYPE(py_object, c_void_p, c_char_p, c_void_p)(("PyCapsule_New", pythonapi))
    pointer_in = PYFUNCTYPE(c_void_p, py_object, c_char_p)(("PyCapsule_GetPointer", pythonapi))
    capsule = new_capsule(ctypes.addressof(handler), _NAME, None)
    table = ctypes.cast(pointer_in(api, None), ctypes.POINTER(c_void_p))
    set_handler = PYFUNCTYPE(py_object, py_object)(table[_SET_HANDLER])

    def on_new_thread(*event: object) -> None:
        sys.setprofile(None)
        set_handler(capsule)

    set_handler(capsule)
    threading.setprofile(on_new_thread)
