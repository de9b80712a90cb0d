"""Writes the memory that a view covers as an index into the array that owns it."""

from __future__ import annotations

from math import prod
from typing import NamedTuple

import numpy

from ..arrays.footprint import Footprint, Layout
from ..runtime.ndarrays import address_of_array


class Owner(NamedTuple):
    """The place and layout of a contiguous array that owns its memory."""

    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    itemsize: int


def describe_owner(owner: object) -> Owner | None:
    if type(owner) is not numpy.ndarray or not owner.nbytes or not owner.flags.forc:
        return None
    return Owner(address_of_array(owner), owner.shape, owner.strides, owner.itemsize)


def slice_of(view: Footprint, owner: Owner | None) -> str:
    """Return text such as ``[0:4, :]``, or "" for the whole array or an unknown owner."""
    if owner is None:
        return ""
    item, layout = owner.itemsize, view.layout
    first, end, size = view.start - owner.address, view.end - owner.address, prod(owner.shape)
    if first < 0 or end > size * item or layout.run == size * item:
        return ""
    if index := _index(first, end - item, layout, owner):
        return index
    order = "" if owner.strides[-1:] == (item,) else "order='F'"
    if not layout.depth:
        return f".ravel({order})[{first // item}:{-(-end // item)}]"
    # The view may have been cut from the owner in another shape.
    pitch = layout.dims[0][0]
    if not order and not pitch % item and not size * item % pitch:
        rows = Owner(owner.address, (size * item // pitch, pitch // item), (pitch, item), item)
        if index := _index(first, end - item, layout, rows):
            return f".reshape(-1, {pitch // item}){index}"
    return f".ravel({order})[part of {first // item}:{-(-end // item)}]"


def _index(first: int, last: int, layout: Layout, owner: Owner) -> str | None:
    """Guess the slices from the offsets of the first and last element, and check the guess."""
    if first % owner.itemsize or last % owner.itemsize:
        return None
    parts, shape, strides = [], [], []
    for size, stride in zip(owner.shape, owner.strides, strict=True):
        low, high = first // stride % size, last // stride % size
        if high < low:
            return None
        steps = [gap // stride for gap, _ in layout.dims if stride <= gap < stride * size]
        step = min(steps, default=1)
        shape.append((high - low) // step + 1)
        strides.append(stride * step)
        bounds = ":" if high - low + 1 == size else f"{low}:{high + 1}"
        parts.append(str(low) if low == high else bounds if step == 1 else f"{bounds}:{step}")
    guess = Layout(tuple(shape), tuple(strides), owner.itemsize)
    return f"[{', '.join(parts)}]" if (guess.run, guess.dims) == (layout.run, layout.dims) else None
