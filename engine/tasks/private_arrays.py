"""The arrays that a reduction's function gets in place of its targets."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy

from ...ctx.cuda.devices import gpu_of, load_cupy
from ..arrays.contents import items_of, replace_leaves, size_of
from ..arrays.kinds import Untracked, is_value

_NAMES = "add multiply minimum maximum logical_and logical_or logical_xor"
_UFUNCS = [getattr(numpy, name) for name in f"{_NAMES} bitwise_and bitwise_or bitwise_xor".split()]


def check_reduces(reduces: object) -> dict[Any, numpy.ufunc]:
    if reduces is None:
        return {}
    if not isinstance(reduces, Mapping):
        raise TypeError(f'reduces must be a dict such as {{"best": np.maximum}}, not {reduces!r}')
    for key, ufunc in reduces.items():
        if not any(ufunc is known for known in _UFUNCS):
            names = ", ".join(known.__name__ for known in _UFUNCS)
            raise ValueError(f"reduces: {key!r} has {ufunc!r}, but needs one of NumPy's {names}")
    return dict(reduces)


class _Like:
    """Describes the private array for one target."""

    def __init__(self, target: Any, name: str, ufunc: numpy.ufunc) -> None:
        self.gpu = gpu_of(target)
        if self.gpu is None and not isinstance(target, numpy.ndarray):
            raise TypeError(
                f"{name}: a reduction needs a NumPy or CuPy array, not a {type(target).__name__}; "
                "keep a single number in an array such as np.zeros(1)"
            )
        if self.gpu is None and not target.flags.writeable:
            raise ValueError(f"{name}: the array is read-only, so a reduction cannot change it")
        self.shape, self.dtype, self.ufunc = target.shape, target.dtype, ufunc
        self.order = "F" if target.flags.f_contiguous and not target.flags.c_contiguous else "C"
        self.cls = type(target) if isinstance(target, numpy.ndarray) else None
        try:
            self.identity = _identity(ufunc, target.dtype)
        except TypeError:
            raise TypeError(
                f"{name}: {ufunc.__name__} cannot reduce into an array of {target.dtype}"
            ) from None

    def make(self) -> Any:
        module = numpy if self.gpu is None else load_cupy()
        array = module.full(self.shape, self.identity, self.dtype, self.order)
        return array if self.cls in (None, numpy.ndarray) else array.view(self.cls)


@lru_cache(256)
def _identity(ufunc: numpy.ufunc, dtype: Any) -> Any:
    """Return the value that leaves every element as it is, or raise TypeError."""
    empty = numpy.empty(0, dtype)
    ufunc(empty, empty, out=empty)
    if ufunc is numpy.add:
        # Adding a positive zero would turn a negative zero into a positive one.
        zero = numpy.zeros((), dtype)
        return -zero if dtype.kind in "fc" else zero[()]
    if ufunc.identity is not None:
        return numpy.array(ufunc.identity).astype(dtype)[()]
    is_minimum = ufunc is numpy.minimum
    if dtype.kind == "b":
        return is_minimum
    if dtype.kind in "iu":
        return numpy.iinfo(dtype).max if is_minimum else numpy.iinfo(dtype).min
    if dtype.kind in "mM":  # The lowest 64-bit number stands for NaT.
        return numpy.int64((2**63 - 1) * (1 if is_minimum else -1)).view(dtype)
    infinity = numpy.inf if is_minimum else -numpy.inf
    return complex(infinity, infinity) if dtype.kind == "c" else infinity


class Blank(Untracked):
    """Describes the private arrays for one argument: an array, or a container of arrays."""

    def __init__(self, value: Any, name: str, ufunc: Any, targets: list[Any]) -> None:
        """This appends the argument's arrays to `targets`."""

        def describe(target: Any) -> _Like:
            targets.append(target)
            return _Like(target, name, ufunc)

        def enter(container: Any) -> tuple[list[Any], bool]:
            items = items_of(container)
            # The walk skips numbers, but they must be refused.
            for item in items if len(items) >= size_of(container) else [0.0]:
                if is_value(item):
                    describe(item)
            return items, True

        self.likes = None if value is None else replace_leaves(value, describe, {}, enter)


class PrivateArrays(Untracked):
    """Those of one call. No other op can reach them, so they need no tracking."""

    def __init__(self) -> None:
        self._arrays: list[tuple[_Like, Any]] = []

    def add(self, blank: Blank) -> Any:
        """Make the arrays for one argument, and return what to pass for it."""
        return None if blank.likes is None else replace_leaves(blank.likes, self._make, {})

    def _make(self, like: _Like) -> Any:
        self._arrays.append((like, like.make()))
        return self._arrays[-1][1]

    def combine_into(self, targets: Sequence[Any]) -> None:
        """Any further items of `targets` are ignored."""
        for (like, private), target in zip(self._arrays, targets, strict=False):
            ufunc = like.ufunc if like.gpu is None else getattr(load_cupy(), like.ufunc.__name__)
            ufunc(target, private, out=target)
        # A compiled graph keeps results until its launch ends. A GPU may still be reading its own.
        self._arrays = [pair for pair in self._arrays if pair[0].gpu is not None]
