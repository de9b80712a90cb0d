"""Finds the address of each kind of C function, and checks what is known of its signature."""

from __future__ import annotations

import ctypes
import operator
import os
import re
import sys
from contextlib import suppress
from types import BuiltinFunctionType
from typing import Any

_CTYPES_FUNCTION: Any = ctypes.CFUNCTYPE(None).__base__
_CTYPES_POINTER: Any = ctypes.POINTER(ctypes.c_int).__base__
_NEEDS_GIL = ctypes.PYFUNCTYPE(None)._flags_ & ~ctypes.CFUNCTYPE(None)._flags_
_ADDRESSES = range(4096, 256 ** ctypes.sizeof(ctypes.c_void_p))  # No system maps the first page.
_SIGNATURE = re.compile(r"int(32_t)?(\(\*\))?\((void\*|\w+\*\*)\)")


def address_of(function: Any) -> int:
    """Return the address of an ``int function(void **args)``, and keep its library loaded."""
    address = _find_address(function)
    if address not in _ADDRESSES:
        raise ValueError(f"function must point to machine code, but its address is {address}")
    _pin_library(address)
    return address


def _find_address(function: Any) -> int:
    kind = type(function)
    if isinstance(function, _CTYPES_FUNCTION):
        return _from_ctypes(function)
    if isinstance(function, ctypes.c_void_p):
        return function.value or 0
    if _is_from_cffi(function):
        return _from_cffi(function)
    if isinstance(function, BuiltinFunctionType) and _is_from_cffi(library := function.__self__):
        # A module that cffi has compiled wraps each function for Python.
        ffi = sys.modules[function.__module__].ffi
        return _from_cffi(ffi.addressof(library, function.__name__))
    if kind.__name__ == "CFunc" and kind.__module__.startswith("numba."):
        return _from_cfunc(function)
    if kind.__name__ == "PyCapsule":
        return _from_capsule(function)
    if hasattr(kind, "__index__") and kind is not bool:
        return operator.index(function)
    hint = "; a Python or @njit function needs no Kernel" if callable(function) else ""
    raise TypeError(
        "function must be a ctypes or cffi function, a numba cfunc, a capsule or an address, "
        f"not {function!r}{hint}"
    )


def _from_ctypes(function: Any) -> int:
    if function._flags_ & _NEEDS_GIL:
        raise TypeError("function needs the GIL, as it comes from ctypes.PyDLL or PYFUNCTYPE")
    result, arguments = function.restype, function.argtypes
    takes_args = arguments is None or (len(arguments) == 1 and _can_be_args(arguments[0]))
    if result not in (ctypes.c_int, ctypes.c_int32) or not takes_args:
        names = [getattr(kind, "__name__", "void") for kind in (result, *(arguments or ()))]
        raise _signature_error(f"{names[0]} ({', '.join(names[1:])})")
    # `ctypes.cast` would leave a reference cycle in the user's object.
    return ctypes.c_void_p.from_address(ctypes.addressof(function)).value or 0


def _can_be_args(kind: Any) -> bool:
    if isinstance(kind, type) and issubclass(kind, _CTYPES_POINTER):
        kind = kind._type_  # type: ignore[attr-defined]
        return issubclass(kind, (ctypes.c_void_p, _CTYPES_POINTER))
    return kind is ctypes.c_void_p


def _is_from_cffi(thing: object) -> bool:
    return type(thing).__module__ == "_cffi_backend"


def _from_cffi(function: Any) -> int:
    import cffi

    ffi = cffi.FFI()
    spelling = ffi.typeof(function).cname if isinstance(function, ffi.CData) else repr(function)
    if spelling != "void *":
        _check_spelling(spelling)
    return int(ffi.cast("uintptr_t", function))


def _from_cfunc(function: Any) -> int:
    try:
        pointer = function.ctypes
    except TypeError:
        raise _signature_error("one with types that C lacks") from None
    return _from_ctypes(pointer)


def _from_capsule(capsule: object) -> int:
    # The prototypes are private copies, since all packages share those of `ctypes.pythonapi`.
    get_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)
    get_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    name = get_name(("PyCapsule_GetName", ctypes.pythonapi))(capsule)
    text = (name or b"").decode(errors="replace")
    if "dltensor" in text:
        raise TypeError("function must be a capsule of a function, not of a DLPack tensor")
    if "(" in text:  # Cython and SciPy name a capsule after its signature.
        _check_spelling(text)
    return int(get_pointer(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, name))


def _check_spelling(signature: str) -> None:
    if not _SIGNATURE.fullmatch(re.sub(r"\bconst\b|\s", "", signature)):
        raise _signature_error(signature)


def _signature_error(found: str) -> TypeError:
    return TypeError(f"function must have the signature int (void **args), not {found}")


def _pin_library(address: int) -> None:
    """Keep the library that contains `address` loaded until the process ends.

    cffi closes a library when its object is dropped, even if its functions are still in use.
    """
    if sys.platform == "win32":
        handle, from_address_and_pin = ctypes.c_void_p(), 0x4 | 0x1
        get_handle = ctypes.WinDLL("kernel32").GetModuleHandleExW
        get_handle(from_address_and_pin, ctypes.c_void_p(address), ctypes.byref(handle))
        return
    info = (ctypes.c_char_p * 4)()  # This is a Dl_info, which starts with the library's path.
    # Code that was made at run time is in no library, and the main program cannot be opened.
    with suppress(AttributeError, OSError):
        if ctypes.CDLL(None).dladdr(ctypes.c_void_p(address), info) and info[0]:
            ctypes.CDLL(os.fsdecode(info[0]), os.RTLD_NOLOAD)  # ctypes never closes a library.
