"""Describes the bytes that an array covers, in a form that does not depend on how it was made.

A `Layout` is a pattern of bytes, and a `Footprint` is a layout at an address.

This module and those that import it multiply and divide addresses under the lock. Their .pxd files
declare the operands as C integers, since Python runs signal handlers while it multiplies or divides
numbers of over 30 bits.
"""

from __future__ import annotations

from typing import Any

from ..runtime.ndarrays import axes_of, has_axes, hash_of_axes, itemsize_of_array

_MOST_LAYOUTS = 4096
_MOST_SPAN = 2**60  # A sum of a few spans still fits a C integer.
_layouts: dict[object, Layout] = {}
_recent: list[_Recent | None] = [None] * 1024


class Layout:
    """A pattern of bytes, in which a *run* of `run` adjacent bytes repeats along each of `dims`.

    A run starts at every sum of ``index * stride``. For example, ``a[:3, :2]`` of a 10 by 10 array
    of doubles has a run of 16 bytes and the dims ``((80, 3),)``. The `span` reaches from the first
    byte to the last.
    """

    def __init__(self, shape: tuple[int, ...], strides: tuple[int, ...], itemsize: int) -> None:
        self._measure(shape, strides, itemsize)  # A .pxd file cannot type the locals of __init__.

    def _measure(self, shape: tuple[int, ...], strides: tuple[int, ...], itemsize: int) -> None:
        self.is_empty = not itemsize or 0 in shape
        self.offset = 0  # This leads from the array's first element to its lowest address.
        axes = []
        for stride, size in zip(strides, shape, strict=True):
            if size > 1:
                self.offset += min(stride, 0) * (size - 1)
                axes.append((abs(stride), size))

        self.run = self.span = itemsize
        dims: list[tuple[int, int]] = []
        last_stride = last_size = 0
        for stride, size in sorted(axes):
            self.span += stride * (size - 1)
            if stride <= self.run:
                self.run += stride * (size - 1)
            elif stride == last_stride * last_size:
                last_size *= size
                dims[-1] = last_stride, last_size
            else:
                last_stride, last_size = stride, size
                dims.append((stride, size))
        self.dims = tuple(reversed(dims))  # Each is a stride and a size, the widest stride first.
        self.depth = len(dims)

        # The index sees a layout as `rows` rows of `width` bytes, which start `pitch` bytes apart.
        # A single row has a pitch of 0.
        self.pitch, self.rows, self.width = 0, 1, self.span
        if dims:
            stride, size = dims[-1]
            width = self.span - stride * (size - 1)
            if width <= stride:
                self.pitch, self.rows, self.width = stride, size, width
        self.row_bits, self.width_bits = _bits(self.rows), _bits(self.width)
        self.size_class = _pack(self.pitch, self.row_bits, self.width_bits)

    def width_at(self, pitch: int) -> int:
        """Count the columns that this covers when memory is cut into rows of `pitch` bytes."""
        if pitch == self.pitch or not self.depth:
            return self.width
        width = self.run
        for stride, size in self.dims:
            if stride % pitch:
                width += stride * (size - 1)
        return width


def _bits(size: int) -> int:
    return max(size - 1, 0).bit_length()


def _pack(pitch: int, row_bits: int, width_bits: int) -> int:
    """Join three numbers into one, which is quicker to look up than a tuple."""
    return pitch << 16 | row_bits << 8 | width_bits


def gcd(a: int, b: int) -> int:
    while b:
        a, b = b, a % b
    return a


def layout_of(shape: tuple[int, ...], strides: tuple[int, ...], itemsize: int) -> Layout:
    key = (shape, strides, itemsize)
    layout = _layouts.get(key)
    if layout is None:
        _check_span(shape, strides)
        if len(_layouts) >= _MOST_LAYOUTS:
            _layouts.clear()
        layout = _layouts[key] = Layout(shape, strides, itemsize)
    return layout


def _check_span(shape: tuple[int, ...], strides: tuple[int, ...]) -> None:
    span = sum([abs(stride) * (size - 1) for stride, size in zip(strides, shape, strict=True)])
    if span > _MOST_SPAN and 0 not in shape:
        raise ValueError(f"an array of shape {shape} and strides {strides} cannot fit in memory")


class _Recent:
    """Caches the layout of the NumPy arrays that have one item size, shape and strides."""

    def __init__(self, array: Any) -> None:
        self.itemsize, self.axes = array.itemsize, axes_of(array)
        self.layout = layout_of(array.shape, array.strides, array.itemsize)


def layout_of_ndarray(array: Any) -> Layout:
    """As `layout_of`, but a recently seen shape is found without making and hashing tuples."""
    itemsize = itemsize_of_array(array)
    slot = (hash_of_axes(array) + itemsize) & (len(_recent) - 1)
    recent = _recent[slot]
    if recent is None or recent.itemsize != itemsize or not has_axes(array, recent.axes):
        recent = _recent[slot] = _Recent(array)
    return recent.layout


class Footprint:
    """A layout at an address. Hosts and GPUs share one address space."""

    def set_place(self, start: int, layout: Layout) -> None:
        self.start = start
        self.end = start + layout.span
        self.layout = layout

    def is_same(self, other: Footprint) -> bool:
        if self.start != other.start or self.end != other.end:
            return False
        mine, theirs = self.layout, other.layout
        return mine is theirs or (mine.run == theirs.run and mine.dims == theirs.dims)

    def covers(self, other: Footprint) -> bool:
        """Say whether this holds every byte of `other`. Only a true answer is certain."""
        if self.layout.depth:
            return self.is_same(other)
        return self.start <= other.start and other.end <= self.end
