"""The arrays that a reduction's function gets in place of its targets.

The call describes each target in a *template*, and the arrays are made only when the function
starts. Templates and arrays may travel to and from a cluster, so their classes can be pickled.
"""

from __future__ import annotations

import operator
from collections.abc import Mapping, Sequence
from functools import lru_cache, partial
from typing import Any

import numpy

from ...ctx.cuda.devices import gpu_of, load_cupy
from ...ctx.errors import EngineError
from ..arrays.contents import Seen, is_container, is_op, items_of, replace_leaves, size_of
from ..arrays.kinds import Untracked, is_value

_NDARRAY = numpy.ndarray
_NAMES = "add multiply minimum maximum logical_and logical_or logical_xor"
_UFUNCS = [getattr(numpy, name) for name in f"{_NAMES} bitwise_and bitwise_or bitwise_xor".split()]
_OPERATORS: dict[Any, Any] = {numpy.add: operator.iadd, numpy.multiply: operator.imul}


def check_reduces(reduces: object) -> dict[Any, numpy.ufunc]:
    """Return the `reduces` argument of `task` as a dict, or raise if it is not valid."""
    if reduces is None:
        return {}
    if not isinstance(reduces, Mapping):
        raise TypeError(f'reduces must be a dict such as {{"best": np.maximum}}, not {reduces!r}')
    for key, ufunc in reduces.items():
        if not any(ufunc is known for known in _UFUNCS):
            names = ", ".join(known.__name__ for known in _UFUNCS)
            raise ValueError(f"reduces: {key!r} has {ufunc!r}, but needs one of NumPy's {names}")
    return dict(reduces)


class _ArrayTemplate:
    """Describes the private array for one target. `_describe_array` makes it."""

    gpu: int | None
    shape: tuple[int, ...]
    dtype: Any
    order: Any
    cls: Any  # This is the target's class, or None for a CuPy array.
    ufunc: numpy.ufunc
    identity: Any

    def __getstate__(self) -> tuple[Any, ...]:
        return self.gpu, self.shape, self.dtype, self.order, self.cls, self.ufunc, self.identity

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.gpu, self.shape, self.dtype, self.order, self.cls, self.ufunc, self.identity = state

    def make(self) -> Any:
        if self.gpu is not None:
            return load_cupy().full(self.shape, self.identity, self.dtype, self.order)
        array = numpy.empty(self.shape, self.dtype, self.order)
        array.fill(self.identity)
        return array if self.cls is _NDARRAY else array.view(self.cls)

    def combine(self, target: Any, private: Any) -> None:
        is_masked = type(target) is not _NDARRAY and isinstance(target, numpy.ma.MaskedArray)
        if self.gpu is not None:
            getattr(load_cupy(), self.ufunc.__name__)(target, private, out=target)
        elif is_masked and self.ufunc in _OPERATORS:
            _OPERATORS[self.ufunc](target, private)  # A ufunc would give a view a mask of its own.
        else:
            self.ufunc(target, private, out=target)


def _describe_array(target: Any, name: str, ufunc: numpy.ufunc) -> _ArrayTemplate:
    """Raise TypeError or ValueError if `ufunc` cannot reduce into `target`."""
    template = _ArrayTemplate.__new__(_ArrayTemplate)
    template.gpu = None if type(target) is _NDARRAY else gpu_of(target)
    template.cls = type(target) if isinstance(target, _NDARRAY) else None
    if template.gpu is None and template.cls is None:
        raise TypeError(
            f"{name}: a reduction needs a NumPy or CuPy array, not {type(target).__name__}; "
            "keep a single number in an array such as np.zeros(1)"
        )
    flags = target.flags
    if template.gpu is None and not flags.writeable:
        raise ValueError(f"{name}: the array is read-only, so a reduction cannot change it")
    template.shape, template.dtype, template.ufunc = target.shape, target.dtype, ufunc
    template.order = "F" if flags.f_contiguous and not flags.c_contiguous else "C"
    try:
        template.identity = _identity(ufunc, template.dtype)
    except TypeError:
        raise TypeError(
            f"{name}: {ufunc.__name__} cannot reduce into an array of {target.dtype}"
        ) from None
    return template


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
    """Return the arrays and Ops in an argument, in the order in which its `Template` has them."""
    if type(value) is _NDARRAY:
        return [value]
    found: list[Any] = []
    replace_leaves(value, partial(_collect, found), {})
    return found


def _collect(found: list[Any], leaf: Any) -> Any:
    if leaf is not None:
        found.append(leaf)
    return leaf


class Template(Untracked):
    """Describes the private arrays for one argument, and takes its place in the call of a part."""

    def __init__(self, name: str, arrays: Any) -> None:
        """`arrays` is like the argument, with a template in place of each array or Op."""
        self.name, self.arrays = name, arrays

    def __reduce__(self) -> tuple[Any, ...]:
        return Template, (self.name, self.arrays)


class _ResultTemplate:
    """Stands for the arrays in an Op's result, whose shapes are known once the task starts."""

    def __init__(self, op: Any, ufunc: Any) -> None:
        self.op, self.ufunc = op, ufunc


def template_of(value: Any, name: str, ufunc: Any) -> Template:
    """Describe an argument that is an array, an Op, a container of those, or None."""
    if type(value) is _NDARRAY:
        return Template(name, _describe_array(value, name, ufunc))
    if is_container(value):
        enter = partial(_enter_targets, name, ufunc)
        return Template(name, replace_leaves(value, partial(_describe, name, ufunc), {}, enter))
    return Template(name, None if value is None else _describe(name, ufunc, value))


def _describe(name: str, ufunc: Any, target: Any) -> Any:
    return _ResultTemplate(target, ufunc) if is_op(target) else _describe_array(target, name, ufunc)


def _enter_targets(name: str, ufunc: Any, container: Any) -> tuple[list[Any], bool]:
    """Refuse values such as numbers, which `replace_leaves` might skip."""
    items = items_of(container)
    for item in items if len(items) >= size_of(container) else [0.0]:
        if is_value(item):
            _describe_array(item, name, ufunc)
    return items, True


def _enter_templates(container: Any) -> tuple[list[Any], bool]:
    """Even an empty container is copied, since each launch of a graph uses the same template."""
    return items_of(container), True


class PrivateArrays(Untracked):
    """The private arrays of one call. No other op can reach them, so they need no tracking."""

    def __init__(self) -> None:
        self._arrays: list[tuple[_ArrayTemplate, Any]] = []
        # This has each container that the function gets, between its parameter and its items.
        self._containers: list[tuple[str, Any, list[Any]]] = []

    def __getstate__(self) -> tuple[Any, ...]:
        return self._arrays, self._containers

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self._arrays, self._containers = state

    def add(self, template: Template) -> Any:
        """Make the arrays for one argument, and return what to pass for that argument."""
        name, arrays = template.name, template.arrays
        if arrays is None:
            return None
        if not is_container(arrays):
            return self._make(name, arrays)
        seen: Seen = {}
        made = replace_leaves(arrays, partial(_make_in, self, name), seen, _enter_templates)
        self._containers += [(name, twin, items) for twin, items, _, _ in seen.values()]
        return made

    def _make(self, name: str, template: Any) -> Any:
        if type(template) is _ResultTemplate:
            return self.add(template_of(template.op._value, name, template.ufunc))
        array: _ArrayTemplate = template
        private = array.make()
        self._arrays.append((array, private))
        return private

    def check_containers(self) -> None:
        """Raise if the function has changed a container, since only its arrays are combined."""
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
        """Fold the arrays into `targets`. Return `result`, with targets in place of the arrays."""
        arrays: list[Any] = []
        for target in targets:
            arrays += arrays_in(target)
        stand_for, on_gpus = {}, []
        for (template, private), target in zip(self._arrays, arrays, strict=True):
            template.combine(target, private)
            if result is not None:
                stand_for[id(private)] = target
            if template.gpu is not None:
                on_gpus.append((template, private))
        if result is not None:
            result = replace_leaves(result, partial(_target_for, stand_for), {})
        # A compiled graph keeps this object until its launch ends, so the arrays are dropped now.
        # Those on a GPU stay, since its queued work may still read them.
        self._arrays = on_gpus
        return result


def _make_in(privates: PrivateArrays, name: str, template: Any) -> Any:
    """Cython cannot pass a C method, such as `_make`, as a value."""
    return privates._make(name, template)


def _target_for(stand_for: dict[int, Any], leaf: Any) -> Any:
    return stand_for.get(id(leaf), leaf)
