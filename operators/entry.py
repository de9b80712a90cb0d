"""A simple operator: its settings, and calling it."""

from __future__ import annotations

import numbers
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, Self

import attrs

from ..ctx import DevMask, ResourceRequest
from . import simple
from .options import Argument, Inplace, Needs, ScalarOrder
from .spec import Function, Spec, blame, forward_function, gradient_function
from .tensor import Tensor

# Every operator, by name. `registry` has the functions for it.
ENTRIES: dict[str, Any] = {}


class SimpleOpRegEntry:
    """An operator of at most two inputs and one output. ``ops.register(name)`` gives it.

    Setters return the entry and work in any order. One that contradicts another changes nothing.
    """

    __module__ = "depengine.operators"

    def __init__(self, name: str) -> None:
        self._spec = Spec(name)
        # For built-in arithmetic: the operators that take a scalar first, and last.
        self._scalar_forms: tuple[SimpleOpRegEntry, SimpleOpRegEntry] | None = None

    @property
    def name(self) -> str:
        """What `get` finds it by."""
        return self._spec.name

    def __call__(self, /, *args: Any, **kwargs: Any) -> Tensor:
        """Push the operator. ``out=`` writes into an existing tensor."""
        return simple.call(self._spec_for(args), args, kwargs)

    def set_symbol_op_name(self, name: str) -> Self:
        """Its name under ``ops.sym``."""
        with self._blaming():
            if not (isinstance(name, str) and name.isidentifier()) or name == "var":
                raise ValueError(f"{name!r} cannot be a name under ops.sym")
            for other in ENTRIES.values():
                if other is not self and other._symbol_name() == name:
                    raise ValueError(f"ops.sym.{name} is taken by {other.name!r}")
        return self._set(symbol_name=name)

    def set_enable_scalar(
        self, enable: bool, order: ScalarOrder = ScalarOrder.ARRAY_BEFORE_SCALAR
    ) -> Self:
        """Take one scalar, which its functions find in ``env.scalar``."""
        return self._set(scalar=ScalarOrder(order) if enable else None)

    def set_enable_kwargs(self, enable: bool) -> Self:
        """Take keywords, which its functions find in ``env.kwargs``."""
        return self._set(kwargs=bool(enable))

    def set_resource_request(self, requests: ResourceRequest | Iterable[ResourceRequest]) -> Self:
        """Resources for ``env.resource``, forward and backward."""
        with self._blaming():
            listed = tuple(requests) if isinstance(requests, Iterable) else (requests,)
            if not all(isinstance(request, ResourceRequest) for request in listed):
                raise TypeError(f"requests must be ResourceRequest members, not {requests!r}")
        return self._set(requests=listed)

    def set_shape_function(self, fn: Callable[..., Any]) -> Self:
        """``fn(*input_shapes, env)`` gives the output's. By default all shapes must agree."""
        return self._set(shape_function=self._callable(fn))

    def set_dtype_function(self, fn: Callable[..., Any]) -> Self:
        """``fn(*input_dtypes, env)`` gives the output's. By default all dtypes must agree."""
        return self._set(dtype_function=self._callable(fn))

    def set_function(
        self,
        dev_mask: DevMask,
        fn: Callable[..., object],
        inplace: Inplace = Inplace.NONE,
        register_symbolic: bool = True,
    ) -> Self:
        """``fn(*inputs, env, out, req, run_ctx)`` fills `out` on those devices."""
        with self._blaming():
            function = forward_function(fn, inplace)._replace(is_symbolic=bool(register_symbolic))
            functions = _for_devices(dev_mask, function)
        return self._set(functions={**self._spec.functions, **functions})

    def set_gradient(
        self,
        dev_mask: DevMask,
        fn: Callable[..., object],
        inplace: Inplace = Inplace.NONE,
        *,
        needs: Needs = Needs.NOTHING,
    ) -> Self:
        """`fn` fills the gradients of the inputs on those devices.

        Unary: ``fn(out_grad, [output or input], env, in_grad, req, run_ctx)``.
        Binary: ``fn(out_grad, [lhs, rhs], env, lhs_grad, rhs_grad, req_lhs, req_rhs, run_ctx)``.
        `needs` says whether it takes the parameters in brackets.
        """
        with self._blaming():
            gradients = _for_devices(dev_mask, gradient_function(fn, inplace, needs))
        return self._set(gradients={**self._spec.gradients, **gradients})

    def describe(self, text: str) -> Self:
        """What ``help()`` shows."""
        return self._set(description=str(text))

    def add_arguments(self, arguments: Iterable[Argument]) -> Self:
        """Take just these keywords. A call may also give them by position, after its inputs."""
        added = {argument.name: argument for argument in arguments}
        return self._set(arguments={**self._spec.arguments, **added})

    def __repr__(self) -> str:
        return f"<operator {self.name!r}>"

    def _spec_for(self, args: tuple[Any, ...]) -> Spec:
        if self._scalar_forms is not None and len(args) == 2 and type(args[0]) is not type(args[1]):
            for operand, form in zip(args, self._scalar_forms, strict=True):
                if isinstance(operand, numbers.Number):
                    return form._spec
        return self._spec

    def _symbol_name(self) -> str | None:
        return (self._spec.symbol_name or self.name) if self._spec.is_symbolic else None

    def _set(self, **changes: Any) -> Self:
        with self._blaming():
            self._restore(attrs.evolve(self._spec, **changes))
        return self

    def _restore(self, spec: Spec) -> None:
        self._spec, self.__doc__ = spec, spec.help()

    def _callable(self, fn: Callable[..., Any]) -> Callable[..., Any]:
        if not callable(fn):
            raise TypeError(f"{self.name}: fn must be callable, not {fn!r}")
        return fn

    @contextmanager
    def _blaming(self) -> Iterator[None]:
        try:
            yield
        except (TypeError, ValueError) as error:
            raise blame(self.name, error) from None


def _for_devices(dev_mask: DevMask, function: Function) -> dict[DevMask, Function]:
    if not isinstance(dev_mask, DevMask) or not dev_mask:
        raise TypeError(f"dev_mask must be DevMask.CPU, DevMask.GPU or both, not {dev_mask!r}")
    return dict.fromkeys(dev_mask, function)
