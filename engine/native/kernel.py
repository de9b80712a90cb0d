"""``Kernel``: a C function that Python, tasks and compiled graphs can call."""

from __future__ import annotations

import ctypes
from collections.abc import Container
from typing import Any, NoReturn

from ...ctx.errors import EngineError
from ..params import Param
from .dlpack import KernelArguments
from .functions import address_of
from .memory import Memory, layout_of

_PROTOTYPE = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p)  # Its calls release the GIL.


class Kernel:
    """Makes a C function ``int kernel(void **args)`` callable. It runs without the GIL.

    `function` is a ctypes or cffi function, a numba ``cfunc``, a capsule or an address. Anything
    else raises `TypeError`, as does a function that is known to have another signature. An address
    that cannot be code, such as 0, raises `ValueError`. Messages and traces use `name`.

    What ``args[i]`` points to depends on argument i of the call:

    - A host array becomes a DLPack ``DLTensor``, with its strides filled in and no byte offset.
    - An int or bool becomes an ``int64_t``.
    - A float becomes a ``double``.

    The C function may change the items of the arrays, but nothing else that `args` points to. A
    call returns None if the C function returns 0, and raises `EngineError` otherwise.
    """

    __module__ = "depengine"

    def __init__(self, function: object, name: str | None = None) -> None:
        if name is not None and not isinstance(name, str):
            raise TypeError(f"name must be a string, not {name!r}")
        self._address = address_of(function)
        self._function = function  # It may own the machine code.
        self._call = _PROTOTYPE(self._address)
        self.__name__: str = getattr(function, "__name__", "kernel") if name is None else name
        self._written: Container[int] = ()

    def _writing(self, positions: Container[int]) -> Kernel:
        """Return a copy that refuses read-only arrays at these positions, as C cannot tell."""
        variant = Kernel(self._function, self.__name__)
        variant._written = positions
        return variant

    def __call__(self, /, *args: Any) -> None:
        memory = Memory()
        store = KernelArguments(memory).store
        pointers = []
        for position, value in enumerate(args):
            try:
                pointers.append(store(value, position in self._written))
            except (OverflowError, TypeError, ValueError) as error:
                if type(value) is Param:
                    raise value.misuse_error() from None
                error.args = (f"{self.__name__}(): argument {position} {error}",)
                raise
        try:
            result = self._call(memory.store(layout_of("P", len(args)), pointers))
        except SystemError as error:
            # This is how Python reports a kernel that set an exception, as Cython's may.
            raise error.__cause__ or error from None
        if result:
            raise kernel_error(self, result)

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            f"{self!r} cannot be pickled, as its address means nothing to another process; on a "
            "cluster, give its task options(local=True)"
        )

    def __repr__(self) -> str:
        return f"<Kernel {self.__name__}>"


def kernel_error(fn: Any, result: int) -> EngineError:
    return EngineError(f"the kernel {fn.__name__!r} failed with the result {result}")
