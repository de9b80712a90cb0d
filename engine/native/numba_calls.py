"""Lays out the arguments of numba steps, as `trampolines.py` reads them."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy
from numpy import ndarray

from ..params import Param
from ..runtime.ndarrays import address_of_array
from .dlpack import INT64
from .memory import layout_of
from .overloads import Overload, find_overload

if TYPE_CHECKING:
    from .memory import Memory

# These are bits of an array's flags, which NumPy's ABI fixes.
_CONTIGUOUS, _ALIGNED, _WRITEABLE = 0x3, 0x100, 0x400
_NUMBERS = {bool: layout_of("q"), int: layout_of("q"), float: layout_of("d")}
_COMPLEX = layout_of("dd")


class NumbaCalls:
    def __init__(self, memory: Memory, params: dict[str, int]) -> None:
        """`params` has the address of each parameter's value."""
        self._memory = memory
        self._params = params
        # Asking numba for an argument's type takes several microseconds. So the key is made of the
        # function and of the properties that decide the types, such as dtypes and flags.
        self._overloads: dict[tuple[object, ...], Overload | str] = {}

    def add(
        self,
        fn: Any,
        values: tuple[Any, ...],
        keywords: tuple[str, ...],
        writable: tuple[bool, ...],
    ) -> tuple[int, int] | str:
        """Do what `NativeCalls.add` does, for a numba function."""
        kinds = [fn, keywords]
        words = [0]  # The first word will hold the address of the function's code.
        for index, value in enumerate(values):
            if type(value) is ndarray:
                flags = value.flags.num
                if not flags & _ALIGNED:
                    return "one of its arrays is not aligned"
                mask = _CONTIGUOUS | _WRITEABLE if writable[index] else _CONTIGUOUS
                kinds += value.dtype, value.ndim, flags & mask
                words.append(address_of_array(value))
                words += value.shape
                words += value.strides
                continue
            if type(value) is Param:
                kinds.append(type(value.default))
            elif type(value) is int and value not in INT64:
                return "one of its ints does not fit in 64 bits"
            elif type(value) in _NUMBERS or type(value) is complex:
                kinds.append(type(value))
            elif isinstance(value, numpy.generic) and value.dtype.kind in "biufcmM":
                kinds.append(value.dtype.str)
            else:
                return f"one of its arguments is of type {type(value).__name__}"
            words.append(self._store_number(value))

        key = tuple(kinds)
        overload = self._overloads.get(key)
        if overload is None:
            examples = list(map(_as_task_sees, values, writable))
            overload = self._overloads[key] = find_overload(fn, examples, keywords)
        if isinstance(overload, str):
            return overload
        words[0] = overload.address
        return overload.trampoline, self._memory.store(layout_of("n", len(words)), words)

    def _store_number(self, value: Any) -> int:
        if type(value) is Param:
            return self._params[value.name]
        if type(value) is complex:
            return self._memory.store(_COMPLEX, (value.real, value.imag))
        if type(value) in _NUMBERS:
            return self._memory.store(_NUMBERS[type(value)], (value,))
        if type(value) is numpy.bool_:
            return self._store_number(bool(value))
        return self._memory.store(layout_of(f"{value.itemsize}s"), (value.tobytes(),))


def _as_task_sees(value: Any, is_written: bool) -> Any:
    """Return a value of the type that the task's function would get in a call from Python."""
    if type(value) is Param:
        return type(value.default)()
    if type(value) is ndarray and not is_written:
        value = value.view()
        value.setflags(write=False)
    return value
