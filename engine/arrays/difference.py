"""Subtracts one footprint from another, without listing the runs of either.

A footprint is a series of *rows* along its widest stride. The rows of a plain range are its bytes.
Where both footprints repeat, one common period is worked out and the result is repeated.
"""

from __future__ import annotations

from .footprint import Footprint, Layout, gcd

_SPARE_STEPS = 10_000  # All the footprints that one overwrite meets share these steps.
_OWN_STEPS = 64  # Each footprint gets at least this many, which is enough for a simple cut.
_SPARE_PIECES = 4096  # Without this limit for each overwrite, pieces could multiply exponentially.


class Difference:
    """Subtracts a *hole* from a footprint, within a budget of steps and pieces.

    Once the budget is spent, the result may keep bytes of the hole.
    """

    def __init__(self) -> None:
        self._steps, self._room, self._removals = _SPARE_STEPS, _SPARE_PIECES, 0
        self.shortfalls = 0  # This many times, bytes of a hole have had to stay.

    def of(self, whole: Footprint, hole: Footprint) -> list[Footprint]:
        """Return footprints that cover every byte of `whole` that is not in `hole`."""
        self._steps = max(self._steps, _OWN_STEPS)
        left = self._subtract(whole, hole)
        if len(left) - 1 > self._room:
            self.shortfalls += 1
            return [whole]
        self._room -= len(left) - 1
        return left

    def _subtract(self, whole: Footprint, hole: Footprint) -> list[Footprint]:
        self._steps -= 1
        if hole.covers(whole):
            self._removals += 1
            return []
        if whole.end <= hole.start or hole.end <= whole.start:
            return [whole]
        if self._steps < 0:
            self.shortfalls += 1
            return [whole]
        removals = self._removals
        left = self._split(whole, hole)
        return [whole] if removals == self._removals else left  # Needless pieces would pile up.

    def _split(self, whole: Footprint, hole: Footprint) -> list[Footprint]:
        pitch, rows, width = _axis(hole)
        first = max((whole.start - hole.start - width) // pitch + 1, 0)
        stop = min((whole.end - 1 - hole.start) // pitch + 1, rows)
        if hole.layout.depth and stop - first < 2:  # At most one row of `hole` is in reach.
            return self._subtract(whole, _rows(hole, first, stop)) if first < stop else [whole]
        stride, count, size = _axis(whole)
        low, high = hole.start - whole.start, hole.end - whole.start
        # Cut where the rows of `whole` begin to meet the span of `hole`, and where they cease to.
        for edge in (low - size, high - 1, low - 1, high - size):
            cut = edge // stride + 1
            if 0 < cut < count:
                return self._subtract_from_both(whole, cut, hole)
        period = pitch // gcd(pitch, stride)
        if low <= 0 and whole.end <= hole.end and width <= pitch and count >= 2 * period:
            if count % period:
                return self._subtract_from_both(whole, count - count % period, hole)
            left = self._subtract(_rows(whole, 0, period), hole)
            outer = ((stride * period, count // period),)
            return [_place(one.start, one.layout.run, outer + one.layout.dims) for one in left]
        if pitch <= stride:
            return self._subtract_from_both(whole, count // 2, hole)
        middle = (first + stop) // 2
        left, rest = [], _rows(hole, middle, stop)
        for piece in self._subtract(whole, _rows(hole, first, middle)):
            left += self._subtract(piece, rest)
        return left

    def _subtract_from_both(self, whole: Footprint, cut: int, hole: Footprint) -> list[Footprint]:
        head, tail = _rows(whole, 0, cut), _rows(whole, cut, _axis(whole)[1])
        return self._subtract(head, hole) + self._subtract(tail, hole)


def _axis(footprint: Footprint) -> tuple[int, int, int]:
    """Return the stride, the number and the span of the footprint's rows."""
    layout = footprint.layout
    stride, count = layout.dims[0] if layout.depth else (1, layout.run)
    return stride, count, layout.span - stride * (count - 1)


def _rows(footprint: Footprint, first: int, stop: int) -> Footprint:
    stride, layout = _axis(footprint)[0], footprint.layout
    dims = ((stride, stop - first), *layout.dims[1:])
    return _place(footprint.start + first * stride, layout.run if layout.depth else 1, dims)


def _place(start: int, run: int, dims: tuple[tuple[int, int], ...]) -> Footprint:
    strides, shape = zip(*dims, strict=True)
    footprint = Footprint()
    footprint.set_place(start, Layout(shape, strides, run))
    return footprint
