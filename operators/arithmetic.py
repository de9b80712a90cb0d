"""Python's operators, for tensors and symbols alike."""

from __future__ import annotations

from typing import Any, Self


class Arithmetic:
    __slots__ = ()
    # Without this, `array + tensor` would wait for the tensor and record nothing.
    __array_ufunc__ = None

    def _apply(self, name: str, *operands: Any) -> Self:
        raise NotImplementedError

    def __add__(self, other: Self | float) -> Self:
        return self._apply("add", self, other)

    def __radd__(self, other: float) -> Self:
        return self._apply("add", other, self)

    def __sub__(self, other: Self | float) -> Self:
        return self._apply("subtract", self, other)

    def __rsub__(self, other: float) -> Self:
        return self._apply("subtract", other, self)

    def __mul__(self, other: Self | float) -> Self:
        return self._apply("multiply", self, other)

    def __rmul__(self, other: float) -> Self:
        return self._apply("multiply", other, self)

    def __truediv__(self, other: Self | float) -> Self:
        return self._apply("divide", self, other)

    def __rtruediv__(self, other: float) -> Self:
        return self._apply("divide", other, self)

    def __matmul__(self, other: Self) -> Self:
        return self._apply("matmul", self, other)

    def __neg__(self) -> Self:
        return self._apply("negative", self)
