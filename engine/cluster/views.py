"""Sends a view whose elements overlap, such as a broadcast, without expanding it."""

from __future__ import annotations

from math import gcd, prod
from typing import Any, NamedTuple

import numpy
from numpy.lib.stride_tricks import as_strided


class _Run(NamedTuple):
    """Evenly spaced elements that include every element which a view reaches along `axes`."""

    length: int
    stride: int
    axes: tuple[int, ...]

    def join(self, other: _Run) -> _Run:
        stride = gcd(self.stride, other.stride)
        span = (self.length - 1) * self.stride + (other.length - 1) * other.stride
        return _Run(span // stride + 1, stride, self.axes + other.axes)


def _runs_of(array: Any) -> list[_Run]:
    """Join axes into runs wherever that leaves fewer elements. Longer strides come first."""
    axes = [
        _Run(length, abs(stride), (axis,))
        for axis, (length, stride) in enumerate(zip(array.shape, array.strides, strict=True))
        if length > 1 and stride
    ]
    runs: list[_Run] = []
    for axis in sorted(axes, key=lambda axis: axis.stride):
        ratios = [run.join(axis).length / (run.length * axis.length) for run in runs]
        if ratios and min(ratios) < 1:
            place = ratios.index(min(ratios))
            runs[place] = runs[place].join(axis)
        else:
            runs.append(axis)
    return runs[::-1]


def _strided(array: Any, shape: Any, strides: Any) -> Any:
    if array.dtype.hasobject:
        return as_strided(array, shape, strides)
    # `as_strided` refuses some dtypes, such as records with padding.
    return as_strided(array.view(f"V{array.itemsize}"), shape, strides).view(array.dtype)


def bytes_to_send(array: Any) -> int:
    if array.flags.forc:
        return int(array.nbytes)
    return int(prod(run.length for run in _runs_of(array)) * array.itemsize)


def overlaps_itself(array: Any) -> bool:
    return bool(bytes_to_send(array) < array.nbytes)


def is_read_only(array: Any) -> bool:
    # Reading `flags.writeable` would warn for a result of `numpy.broadcast_arrays`.
    return bool(array.__array_interface__["data"][1])


class CompactView:
    """A copy of the elements under a view, and how to make the same view of that copy."""

    def __init__(self, array: Any) -> None:
        self._shape, self._is_read_only = array.shape, is_read_only(array)
        self._flips = [slice(None, None, -1 if stride < 0 else 1) for stride in array.strides]
        firsts = [slice(None if stride else 1) for stride in array.strides]
        core = array[*self._flips, ...][*firsts, ...]
        self._core_shape = core.shape
        self._strides: list[int] | None = None
        runs = _runs_of(core)
        if all(len(run.axes) == 1 for run in runs):
            self._elements = core.copy("K")
            return
        lengths, strides, _ = zip(*runs, strict=True)
        self._elements = _strided(core, lengths, strides).copy()
        self._strides = [0] * core.ndim
        for run, stride in zip(runs, self._elements.strides, strict=True):
            for axis in run.axes:
                self._strides[axis] = core.strides[axis] // run.stride * stride

    @property
    def nbytes(self) -> int:
        return int(self._elements.nbytes)

    def view(self) -> Any:
        core = self._elements
        if self._strides is not None:
            core = _strided(core, self._core_shape, self._strides)
        view = numpy.broadcast_to(core[*self._flips, ...], self._shape)
        view.setflags(write=core.flags.writeable and not self._is_read_only)
        return view


def copy_to_send(array: Any) -> Any:
    """Copy an array now, because the program may change it before Dask reads it."""
    return CompactView(array) if overlaps_itself(array) else array.copy()


def received(sent: Any) -> Any:
    """Turn a result of `copy_to_send` back into an array."""
    return sent.view() if type(sent) is CompactView else sent


def reduce_array(array: Any) -> Any:
    """Return how to pickle an array, or NotImplemented if NumPy's own way will do."""
    cls, plain = type(array), numpy.asarray(array)
    if cls is numpy.ma.MaskedArray:
        if overlaps_itself(plain) or overlaps_itself(array.mask):
            return _masked, (array.data, array.mask, array.fill_value, array.hardmask)
        return NotImplemented
    # NumPy's pickle keeps the read-only flag only for a contiguous array.
    if plain.flags.forc or not (overlaps_itself(plain) or is_read_only(plain)):
        return NotImplemented
    if cls is numpy.ndarray:
        return received, (CompactView(plain),)
    hooks = ("__reduce__", "__reduce_ex__", "__setstate__")
    if any(getattr(cls, hook) is not getattr(numpy.ndarray, hook) for hook in hooks):
        return NotImplemented  # Only the subclass knows what else it must keep.
    return _as_subclass, (plain, cls)


def _masked(data: Any, mask: Any, fill_value: Any, is_hard: bool) -> Any:
    return numpy.ma.MaskedArray(data, mask, fill_value=fill_value, hard_mask=is_hard)


def _as_subclass(array: Any, cls: type) -> Any:
    return array.view(cls)
