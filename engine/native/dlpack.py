"""Lays out the arguments of a Kernel: DLPack tensors, 64-bit integers and doubles."""

from __future__ import annotations

from functools import lru_cache
from struct import Struct, calcsize
from typing import Any

import numpy
from numpy import ndarray

from ..runtime.ndarrays import address_of_array
from .memory import Memory, layout_of

INT64 = range(-(2**63), 2**63)

# A DLTensor starts with the address of its data. The remaining fields are its *form*: device type
# and id, ndim, dtype code, bits and lanes, shape, strides and byte offset.
_FORM = Struct("iiiBBHPPQ")
_TENSOR = layout_of(f"P{_FORM.size}s")
_INT, _FLOAT = layout_of("q"), layout_of("d")
_CPU, _PINNED = 1, 3
_CODES = {"i": 0, "u": 1, "f": 2, "c": 5, "b": 6}
_EXTENT_SIZE = calcsize("q")
_MOST_FORMS = 1024


class KernelArguments:
    """Stores a kernel's arguments in `memory`.

    The messages of its errors have no subject, as callers put words such as "argument 0" in front.
    """

    __slots__ = ("_forms", "_memory")

    def __init__(self, memory: Memory) -> None:
        self._memory = memory
        # Tensors that differ only in their data share one copy of the shape and strides.
        self._forms: dict[object, bytes] = {}

    def store(self, value: Any, is_written: bool) -> int:
        """Store one argument, and return the address that the kernel gets for it."""
        if type(value) is ndarray:
            if is_written and not value.flags.writeable:
                raise _read_only()
            return self._store_array(value)
        if isinstance(value, numpy.generic):
            if value.dtype.kind not in "biuf":
                raise _wrong_type(value)
            value = float(value) if value.dtype.kind == "f" else value.item()
        if isinstance(value, float):
            return self._memory.store(_FLOAT, (value,))
        if isinstance(value, int):
            if int(value) not in INT64:
                raise OverflowError("does not fit in an int64_t")
            return self._memory.store(_INT, (value,))
        view = _host_view(value, is_written)
        self._memory.kept.append(view)  # A buffer cannot be resized while a view of it exists.
        return self._store_array(view)

    def _store_array(self, array: Any) -> int:
        key = array.dtype, array.shape, array.strides
        form = self._forms.get(key)
        if form is None:
            head, extents = _describe(*key)
            if len(self._forms) >= _MOST_FORMS:
                self._forms.clear()
            shape = self._memory.store(layout_of("q", len(extents)), extents)
            strides = shape + _EXTENT_SIZE * array.ndim
            form = self._forms[key] = _FORM.pack(*head, shape, strides, 0)
        if not array.flags.aligned:
            raise ValueError(f"is not aligned for its dtype, {array.dtype}; pass a copy")
        return self._memory.store(_TENSOR, (address_of_array(array), form))


@lru_cache(_MOST_FORMS)
def _describe(
    dtype: Any, shape: tuple[int, ...], strides: tuple[int, ...]
) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """Return a tensor's fields from device to dtype, and a tuple of its shape and item strides."""
    size = dtype.itemsize
    if dtype.kind not in _CODES or dtype.char in "gG" or not dtype.isnative:
        raise TypeError(f"has the dtype {dtype}, which DLPack cannot express")
    steps = []
    for length, stride in zip(shape, strides, strict=True):
        if stride % size and length > 1 and 0 not in shape:
            raise ValueError(
                f"has the strides {strides}, which DLPack cannot express, as they are not "
                f"multiples of its item size, {size}; pass a copy"
            )
        steps.append(stride // size)
    return (_CPU, 0, len(shape), _CODES[dtype.kind], 8 * size, 1), (*shape, *steps)


def _host_view(value: Any, is_written: bool) -> Any:
    if isinstance(value, ndarray):
        if is_written and not value.flags.writeable:
            raise _read_only()
        return numpy.asarray(value)
    try:
        buffer = memoryview(value)
    except TypeError:
        buffer = None
    if buffer is None:
        is_dlpack = hasattr(type(value), "__dlpack__")
        if not is_dlpack and not hasattr(type(value), "__cuda_array_interface__"):
            raise _wrong_type(value)
        if not is_dlpack or value.__dlpack_device__()[0] not in (_CPU, _PINNED):
            raise TypeError("is not in the host's memory; copy it there first")
    elif is_written and buffer.readonly:  # DLPack before version 1 has no read-only flag.
        raise _read_only()
    try:
        return numpy.from_dlpack(value) if buffer is None else numpy.asarray(buffer)
    except (BufferError, RuntimeError, ValueError) as error:
        raise TypeError(f"cannot be viewed as a NumPy array: {error}") from error


def _read_only() -> ValueError:
    return ValueError("is declared as written, but cannot be changed; pass a copy")


def _wrong_type(value: object) -> TypeError:
    return TypeError(f"must be a host array, int, bool or float, not {type(value).__name__}")
