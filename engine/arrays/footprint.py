"""Describes the bytes that an array covers, in a form that does not depend on how it was made."""

from __future__ import annotations

_MOST_LAYOUTS = 4096
_layouts: dict[object, Layout] = {}


class Layout:
    """A run of `run` bytes starts at each sum of ``index * stride`` over `dims`."""

    def __init__(self, shape: tuple[int, ...], strides: tuple[int, ...], itemsize: int) -> None:
        axes = list(zip(strides, shape, strict=True))
        self.is_empty = not itemsize or 0 in shape
        # From the array's first element to its lowest address.
        self.offset = sum([stride * (size - 1) for stride, size in axes if stride < 0])

        run = itemsize
        dims: list[tuple[int, int]] = []
        for stride, size in sorted([(abs(stride), size) for stride, size in axes if size > 1]):
            if stride <= run:
                run += stride * (size - 1)
            elif dims and stride == dims[-1][0] * dims[-1][1]:
                dims[-1] = dims[-1][0], dims[-1][1] * size
            else:
                dims.append((stride, size))
        self.run = run
        self.dims = tuple(reversed(dims))  # (stride, size), the widest stride first
        self.depth = len(dims)
        self.span = run + sum([stride * (size - 1) for stride, size in dims])

        # Seen as a rectangle: `rows` rows of `width` bytes, `pitch` apart. A pitch of 0 is one row.
        self.pitch, self.rows, self.width = 0, 1, self.span
        if dims:
            stride, size = dims[-1]
            width = self.span - stride * (size - 1)
            if width <= stride:
                self.pitch, self.rows, self.width = stride, size, width
        self.size_class = (self.pitch, _bits(self.rows), _bits(self.width))

    def width_at(self, pitch: int) -> int:
        """Count the columns that this covers when memory is cut into rows of `pitch` bytes."""
        if pitch == self.pitch or not self.depth:
            return self.width
        return self.run + sum([step * (size - 1) for step, size in self.dims if step % pitch])


def _bits(size: int) -> int:
    return max(size - 1, 0).bit_length()


def layout_of(shape: tuple[int, ...], strides: tuple[int, ...], itemsize: int) -> Layout:
    key = (shape, strides, itemsize)
    layout = _layouts.get(key)
    if layout is None:
        if len(_layouts) >= _MOST_LAYOUTS:
            _layouts.clear()
        layout = _layouts[key] = Layout(shape, strides, itemsize)
    return layout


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
