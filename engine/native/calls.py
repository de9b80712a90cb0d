"""Turns the steps of a compiled graph into calls of ``int f(void **args)``."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

import numpy

from ..params import Param
from ..runtime.ndarrays import address_of_array
from .dlpack import INT64, KernelArguments
from .kernel import Kernel
from .kernel import kernel_error as kernel_error
from .memory import Memory, layout_of

if TYPE_CHECKING:
    from ..params import Number
    from .numba_calls import NumbaCalls

_SLOT_DTYPES = {bool: "int64", int: "int64", float: "float64", complex: "complex128"}


class NativeCalls:
    """The native calls of one graph. It owns the memory that they use, except users' arrays."""

    def __init__(self, params: dict[str, Param]) -> None:
        self._memory = Memory()
        self._kernel_arguments = KernelArguments(self._memory)
        self._kernels: set[Kernel] = set()
        self._numba: NumbaCalls | None = None
        self._slots = {
            name: numpy.zeros(1, _SLOT_DTYPES[type(param.default)])
            for name, param in params.items()
        }
        self._addresses = {name: address_of_array(slot) for name, slot in self._slots.items()}
        # Only the parameters that native steps use are set, as the others may be ints of any size.
        self._used_slots: dict[str, Any] = {}

    def add(
        self,
        fn: Any,
        values: tuple[Any, ...],
        keywords: tuple[str, ...],
        writable: tuple[bool, ...],
    ) -> tuple[int, int] | str:
        """Return the addresses of a step's function and `args`, or why the step takes the GIL.

        `keywords` names the last items of `values`. A step with arguments that its function would
        refuse takes the GIL, so that it raises the usual error. `set_params` must be called before
        any step runs.
        """
        if type(fn) is Kernel:
            call = self._add_kernel(fn, values, keywords)
        elif _is_from_numba(fn):
            call = (self._numba or self._start_numba()).add(fn, values, keywords, writable)
        else:
            return "its function is not a numba function or a Kernel"
        if len(self._used_slots) < len(self._slots) and not isinstance(call, str):
            for value in values:
                if type(value) is Param:
                    self._used_slots[value.name] = self._slots[value.name]
        return call

    def check_params(self, values: dict[str, Number]) -> None:
        """Raise `OverflowError` if `set_params` cannot take these values."""
        for name in self._used_slots:
            value = values[name]
            if type(value) is int and value not in INT64:
                raise OverflowError(f"{name} does not fit in 64 bits, which a native step needs")

    def set_params(self, values: dict[str, Number]) -> None:
        """Store the parameters' values where the steps read them. No step may be running."""
        for name, slot in self._used_slots.items():
            slot[0] = values[name]

    def _add_kernel(
        self, kernel: Kernel, values: tuple[Any, ...], keywords: tuple[str, ...]
    ) -> tuple[int, int] | str:
        if keywords:
            return "a Kernel takes no keyword arguments"
        store = self._kernel_arguments.store
        pointers = []
        for position, value in enumerate(values):
            if type(value) is Param and type(value.default) is not complex:
                pointers.append(self._addresses[value.name])
                continue
            try:
                pointers.append(store(value, position in kernel._written))
            except MemoryError:
                raise
            except Exception as error:  # An array of another library may raise anything.
                return f"its argument {position} {error}"
        self._kernels.add(kernel)
        return kernel._address, self._memory.store(layout_of("P", len(values)), pointers)

    def _start_numba(self) -> NumbaCalls:
        from .numba_calls import NumbaCalls

        self._numba = NumbaCalls(self._memory, self._addresses)
        return self._numba


def has_fixed_signatures(fn: Any) -> bool:
    """Whether `fn` is a numba function with explicit signatures.

    Such a function accepts a read-only array only if one of its signatures says so.
    """
    return _is_from_numba(fn) and not fn._can_compile


def _is_from_numba(fn: object) -> bool:
    registry = sys.modules.get("numba.core.registry")
    return type(fn) is getattr(registry, "CPUDispatcher", None)
