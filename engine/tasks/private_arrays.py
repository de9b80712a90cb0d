"""The arrays that a reduction's function gets in place of its targets."""

from __future__ import annotations

import operator
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy

from ...ctx.cuda.devices import gpu_of, load_cupy
from ...ctx.errors import EngineError
from ..arrays.contents import Seen, is_container, is_op, items_of, replace_leaves, size_of
from ..arrays.kinds import Untracked, is_value

_NAMES = "add multiply minimum maximum logical_and logical_or logical_xor"
_UFUNCS = [getattr(numpy, name) for name in f"{_NAMES} bitwise_and bitwise_or bitwise_xor".split()]
_OPERATORS: dict[Any, Any] = {numpy.add: operator.iadd, numpy.multiply: operator.imul}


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
        self.gpu = None if type(target) is numpy.ndarray else gpu_of(target)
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
        if self.gpu is not None:
            return load_cupy().full(self.shape, self.identity, self.dtype, self.order)
        array = numpy.empty(self.shape, self.dtype, self.order)  # type: ignore[call-overload]
        array.fill(self.identity)
        return array if self.cls is numpy.ndarray else array.view(self.cls)

    def combine(self, target: Any, private: Any) -> None:
        if self.gpu is not None:
            getattr(load_cupy(), self.ufunc.__name__)(target, private, out=target)
        elif isinstance(target, numpy.ma.MaskedArray) and self.ufunc in _OPERATORS:
            _OPERATORS[self.ufunc](target, private)  # A ufunc would give a view a mask of its own.
        else:
            self.ufunc(target, private, out=target)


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
        return numpy.array((2**63 - 1) * (1 if is_minimum else -1)).astype(dtype)[()]
    infinity = numpy.inf if is_minimum else -numpy.inf
    return complex(infinity, infinity) if dtype.kind == "c" else infinity


def arrays_in(value: Any) -> list[Any]:
    """Return a target's arrays, in the order in which `Blank` describes them."""
    if type(value) is numpy.ndarray:
        return [value]
    found: list[Any] = []
    replace_leaves(value, lambda leaf: found.append(leaf) or leaf, {}, _enter_and_copy)  # type: ignore[func-returns-value]
    return [leaf for leaf in found if leaf is not None]


def _enter_and_copy(container: Any) -> tuple[list[Any], bool]:
    return items_of(container), True


class Blank(Untracked):
    """Describes the private arrays for one argument: an array, or a container of arrays."""

    def __init__(self, value: Any, name: str, ufunc: Any) -> None:
        def enter(container: Any) -> tuple[list[Any], bool]:
            items = items_of(container)
            # The walk skips numbers, but they must be refused.
            for item in items if len(items) >= size_of(container) else [0.0]:
                if is_value(item):
                    _Like(item, name, ufunc)
            return items, True

        def describe(target: Any) -> Any:
            return _Result(target, ufunc) if is_op(target) else _Like(target, name, ufunc)

        self.name = name
        self.likes: Any = None
        if is_container(value):
            self.likes = replace_leaves(value, describe, {}, enter)
        elif value is not None:
            self.likes = describe(value)


class _Result:
    """Stands for the arrays in an Op's result, whose shapes are known once the task starts."""

    def __init__(self, op: Any, ufunc: Any) -> None:
        self.op, self.ufunc = op, ufunc


class PrivateArrays(Untracked):
    """Those of one call. No other op can reach them, so they need no tracking."""

    def __init__(self) -> None:
        self._arrays: list[tuple[_Like, Any]] = []
        self._containers: list[tuple[str, Any, list[Any]]] = []  # Each has its name and items.

    def add(self, blank: Blank) -> Any:
        """Make the arrays for one argument, and return what to pass for it."""

        def make(like: Any) -> Any:
            if isinstance(like, _Result):
                return self.add(Blank(like.op._value, blank.name, like.ufunc))
            self._arrays.append((like, like.make()))
            return self._arrays[-1][1]

        if blank.likes is None:
            return None
        if not is_container(blank.likes):
            return make(blank.likes)
        seen: Seen = {}
        made = replace_leaves(blank.likes, make, seen, _enter_and_copy)
        self._containers += [(blank.name, twin, items) for twin, items, _, _ in seen.values()]
        return made

    def check_containers(self) -> None:
        """Only the arrays are combined, so any other change would be lost."""
        containers, self._containers = self._containers, []
        for name, container, items in containers:
            now = items_of(container)
            if len(now) != len(items) or not all(map(operator.is_, now, items)):
                raise EngineError(
                    f"the task added, removed or replaced an item of {name}, but a reduction keeps "
                    f"only changes to the arrays that are already in it, as in {name}[key] += x; "
                    "for anything else mark it de.InOut"
                )

    def combine_into(self, targets: Sequence[Any], result: Any) -> Any:
        """Return `result`, with the targets in place of any private arrays that are in it."""
        stand_for, arrays = {}, [array for target in targets for array in arrays_in(target)]
        for (like, private), target in zip(self._arrays, arrays, strict=True):
            stand_for[id(private)] = target
            like.combine(target, private)
        if result is not None:
            result = replace_leaves(result, lambda leaf: stand_for.get(id(leaf), leaf), {})
        # A compiled graph keeps results until its launch ends. A GPU may still be reading its own.
        self._arrays = [pair for pair in self._arrays if pair[0].gpu is not None]
        return result
