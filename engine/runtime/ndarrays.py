"""Reads the properties of a NumPy array. The compiled build reads the array's C fields."""

# mypy: disable-error-code="name-defined,no-any-return"
# ruff: noqa: F821

from __future__ import annotations

import struct
from typing import Any

import numpy

from .cpython import COMPILED

_NDARRAY, _VIEW = numpy.ndarray, numpy.ndarray.view


def address_of_array(array: Any) -> int:
    """Return the address of the array's first item."""
    return ndarray_address(array) if COMPILED else array.__array_interface__["data"][0]


def itemsize_of_array(array: Any) -> int:
    return ndarray_itemsize(array) if COMPILED else array.itemsize


def simple_owner_of_array(array: Any) -> object:
    """Return the plain ndarray that owns this array's memory, if that is quick to find.

    Return None for a structured array, if finding the owner takes a search, or if interpreted.
    """
    return ndarray_owner(array, _NDARRAY) if COMPILED else None


def hash_of_axes(array: Any) -> int:
    return ndarray_hash(array) if COMPILED else hash((array.shape, array.strides)) & 0xFFFFFF


def axes_of(array: Any) -> bytes:
    """Return the array's shape and strides, in the form that `has_axes` takes."""
    return struct.pack(f"{2 * array.ndim}n", *array.shape, *array.strides)


def has_axes(array: Any, axes: bytes) -> bool:
    return ndarray_has_axes(array, axes) if COMPILED else axes_of(array) == axes


def holds_objects(array: Any) -> bool:
    return ndarray_holds_objects(array) if COMPILED else array.dtype.kind == "O"


def is_writable(array: Any) -> bool:
    return ndarray_is_writable(array) if COMPILED else array.flags.writeable


def allow_writes(array: Any) -> int:
    """Make the array writable. The caller must know that its memory can be written."""
    if COMPILED:
        ndarray_allow_writes(array)
    else:
        try:
            _NDARRAY.setflags(array, write=True)
        except ValueError:  # NumPy cannot tell that this base is writable.
            pass
    return 0


def read_only_view(array: Any) -> Any:
    if COMPILED and type(array) is _NDARRAY:
        view = _VIEW(array)
        ndarray_forbid_writes(view)
    else:
        view = array.view()
        view.setflags(write=False)
    return view
