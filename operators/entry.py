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
from .spec import Function, Spec, forward_function, gradient_function, named_error
from .tensor import Tensor

# This maps each operator's name to its entry. The module `registry` adds and removes them.
ENTRIES: dict[str, Any] = {}


class SimpleOpRegEntry:
    """An operator with at most two inputs and one output, as ``ops.register(name)`` returns it.

    Each setter returns the entry, and they work in any order. A setting that is invalid, or that
    contradicts an earlier one, raises `TypeError` or `ValueError` and changes nothing.
    """

    __module__ = "depengine.operators"

    def __init__(self, name: str) -> None:
        self._spec = Spec(name)
        # Built-in arithmetic uses these operators when its first, or its last, operand is a number.
        self._scalar_forms: tuple[SimpleOpRegEntry, SimpleOpRegEntry] | None = None

    @property
    def name(self) -> str:
        """The name under which `get` finds the operator."""
        return self._spec.name

    def __call__(self, /, *args: Any, **kwargs: Any) -> Tensor:
        """Push the operator, and return its output at once. ``out=`` names a tensor to write to.

        Raises `TypeError` or `ValueError` if the arguments, shapes or dtypes do not fit.
        """
        return simple.call(self._spec_for(args), args, kwargs)

    def set_symbol_op_name(self, name: str) -> Self:
        """Set the operator's name under ``ops.sym``."""
        with self._naming_errors():
            if not (isinstance(name, str) and name.isidentifier()) or name == "var":
                raise ValueError(f"{name!r} cannot be a name under ops.sym")
            for other in ENTRIES.values():
                if other is not self and other._symbol_name() == name:
                    raise ValueError(f"ops.sym.{name} is taken by {other.name!r}")
        return self._set(symbol_name=name)

    def set_enable_scalar(
        self, enable: bool, order: ScalarOrder = ScalarOrder.ARRAY_BEFORE_SCALAR
    ) -> Self:
        """Make the operator take one number, which its functions find in ``env.scalar``."""
        return self._set(scalar=ScalarOrder(order) if enable else None)

    def set_enable_kwargs(self, enable: bool) -> Self:
        """Make the operator take any keywords, which its functions find in ``env.kwargs``."""
        return self._set(kwargs=bool(enable))

    def set_resource_request(self, requests: ResourceRequest | Iterable[ResourceRequest]) -> Self:
        """Request resources, which the forward and gradient functions find in ``env.resource``."""
        with self._naming_errors():
            listed = tuple(requests) if isinstance(requests, Iterable) else (requests,)
            if not all(isinstance(request, ResourceRequest) for request in listed):
                raise TypeError(f"requests must be ResourceRequest members, not {requests!r}")
        return self._set(requests=listed)

    def set_shape_function(self, fn: Callable[..., Any]) -> Self:
        """Get the output's shape from ``fn(*input_shapes, env)``. By default shapes must agree."""
        return self._set(shape_function=self._callable(fn))

    def set_dtype_function(self, fn: Callable[..., Any]) -> Self:
        """Get the output's dtype from ``fn(*input_dtypes, env)``. By default dtypes must agree."""
        return self._set(dtype_function=self._callable(fn))

    def set_function(
        self,
        dev_mask: DevMask,
        fn: Callable[..., object],
        inplace: Inplace = Inplace.NONE,
        register_symbolic: bool = True,
    ) -> Self:
        """Set the forward function for the devices in `dev_mask`.

        ``fn(*inputs, env, out, req, run_ctx)`` must fill `out`. `inplace` says whether `out` may be
        the first input. With ``register_symbolic=False``, ``ops.sym`` does not offer the operator.
        """
        with self._naming_errors():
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
        """Set the function that fills the inputs' gradients, for the devices in `dev_mask`.

        Unary: ``fn(out_grad, [output or input], env, in_grad, req, run_ctx)``.
        Binary: ``fn(out_grad, [lhs, rhs], env, lhs_grad, rhs_grad, req_lhs, req_rhs, run_ctx)``.
        `needs` says whether `fn` takes the parameters in brackets.
        """
        with self._naming_errors():
            gradients = _for_devices(dev_mask, gradient_function(fn, inplace, needs))
        return self._set(gradients={**self._spec.gradients, **gradients})

    def describe(self, text: str) -> Self:
        """Set the text that ``help()`` shows for the operator."""
        return self._set(description=str(text))

    def add_arguments(self, arguments: Iterable[Argument]) -> Self:
        """Declare keywords, and refuse all others. A call may also give them after its inputs."""
        try:
            added = {argument.name: argument for argument in arguments}
        except (AttributeError, TypeError) as error:
            raise TypeError(
                f"{self.name}: arguments must be a list of ops.Argument, not {arguments!r}"
            ) from error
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
        with self._naming_errors():
            self._restore(attrs.evolve(self._spec, **changes))
        return self

    def _restore(self, spec: Spec) -> None:
        self._spec, self.__doc__ = spec, spec.help()

    def _callable(self, fn: Callable[..., Any]) -> Callable[..., Any]:
        if not callable(fn):
            raise TypeError(f"{self.name}: fn must be callable, not {fn!r}")
        return fn

    @contextmanager
    def _naming_errors(self) -> Iterator[None]:
        try:
            yield
        except (TypeError, ValueError) as error:
            raise named_error(self.name, error) from None


def _for_devices(dev_mask: DevMask, function: Function) -> dict[DevMask, Function]:
    if not isinstance(dev_mask, DevMask) or not dev_mask:
        raise TypeError(f"dev_mask must be DevMask.CPU, DevMask.GPU or both, not {dev_mask!r}")
    return dict.fromkeys(dev_mask, function)
