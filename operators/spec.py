"""The settings of one simple operator, and the checks that they agree with each other."""

from __future__ import annotations

import inspect
import numbers
import operator
from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, NamedTuple

import attrs

from .env import Env, make_env
from .options import REQUIRED, Argument, Inplace, Needs, ScalarOrder

if TYPE_CHECKING:
    from ..ctx import DevMask, ResourceRequest
    from .buffer import Shape

_KINDS = ("a source", "unary", "binary")
_FORWARD_INPLACE = (Inplace.NONE, Inplace.IN_OUT, Inplace.LHS_OUT)
_BACKWARD_INPLACE = (Inplace.NONE, Inplace.OUT_IN, Inplace.OUT_LHS)
_RESERVED = ("out", "ctx", "dtype")
_NO_KEYWORDS: Mapping[str, Any] = MappingProxyType({})


class Function(NamedTuple):
    fn: Callable[..., object]
    arity: int
    inplace: Inplace
    needs: Needs = Needs.NOTHING
    is_symbolic: bool = True


def count_parameters(fn: Callable[..., object]) -> int:
    """Count the positional parameters that have no default."""
    positional = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)
    parameters = inspect.signature(fn).parameters.values()
    return sum(p.kind in positional and p.default is p.empty for p in parameters)


def forward_function(fn: Callable[..., object], inplace: Inplace) -> Function:
    arity = count_parameters(fn) - 4
    if arity not in (0, 1, 2):
        raise TypeError("a function takes 0, 1 or 2 inputs, and then env, out, req and run_ctx")
    _check_inplace(inplace, _FORWARD_INPLACE[arity], f"{_KINDS[arity]} function")
    return Function(fn, arity, inplace)


def gradient_function(fn: Callable[..., object], inplace: Inplace, needs: Needs) -> Function:
    if not isinstance(needs, Needs):
        raise TypeError(f"needs must be a member of Needs, not {needs!r}")
    arities = {Needs.NOTHING: {5: 1, 7: 2}, Needs.OUTPUT: {6: 1}, Needs.INPUTS: {6: 1, 9: 2}}[needs]
    arity = arities.get(count_parameters(fn))
    if arity is None:
        raise TypeError(
            f"the gradient's parameters do not fit {needs}: unary is (out_grad, [output or input], "
            "env, in_grad, req, run_ctx), and binary (out_grad, [lhs, rhs], env, lhs_grad, "
            "rhs_grad, req_lhs, req_rhs, run_ctx)"
        )
    _check_inplace(inplace, _BACKWARD_INPLACE[arity], f"{_KINDS[arity]} gradient")
    return Function(fn, arity, inplace, needs)


def _check_inplace(inplace: Inplace, allowed: Inplace, what: str) -> None:
    if inplace not in (Inplace.NONE, allowed):
        raise ValueError(f"inplace can only be {allowed} for this {what}, not {inplace!r}")


@attrs.frozen
class Spec:
    """An operator's settings. They are immutable, so a later setter cannot affect a pushed op."""

    name: str
    symbol_name: str | None = None
    description: str = ""
    scalar: ScalarOrder | None = None
    kwargs: bool | None = None
    arguments: Mapping[str, Argument] = _NO_KEYWORDS
    requests: tuple[ResourceRequest, ...] = ()
    source_kinds: str = "biufc"  # An operator without inputs can make dtypes of these kinds.
    shape_function: Callable[..., Any] | None = None
    dtype_function: Callable[..., Any] | None = None
    functions: Mapping[DevMask, Function] = attrs.Factory(dict)
    gradients: Mapping[DevMask, Function] = attrs.Factory(dict)
    arity: int | None = attrs.field(init=False)

    @arity.default
    def _agreed_arity(self) -> int | None:
        arities = {one.arity for one in (*self.functions.values(), *self.gradients.values())}
        if len(arities) > 1:
            kinds = " and ".join(_KINDS[arity] for arity in sorted(arities))
            raise ValueError(f"its functions and gradients disagree: {kinds}; unregister it first")
        return next(iter(arities), None)

    @property
    def is_symbolic(self) -> bool:
        return all(function.is_symbolic for function in self.functions.values())

    def __attrs_post_init__(self) -> None:
        if self.scalar is not None and (self.kwargs or self.arguments):
            raise ValueError("it cannot take both a scalar and keywords")
        if self.arguments and self.kwargs is False:
            raise ValueError("it has arguments, but its keywords are disabled")
        if self.symbol_name is not None and not self.is_symbolic:
            raise ValueError("it has a symbol name, but register_symbolic=False")
        if reserved := [name for name in self.arguments if name in _RESERVED]:
            raise ValueError(f"an argument cannot be called {reserved[0]!r}")

    def parse(
        self, args: tuple[Any, ...], kwargs: dict[str, Any], is_train: bool, need_grad: bool
    ) -> tuple[tuple[Any, ...], Env]:
        """Split a call into its inputs and its `Env`."""
        arity = self.arity
        if arity is None or not self.functions:
            raise ValueError("it has no function; call set_function")
        scalar, keywords = None, _NO_KEYWORDS
        if self.scalar is not None:
            if len(args) != arity + 1:
                raise TypeError(
                    f"it takes {arity} tensor(s) and a scalar, by position, not {len(args)} values"
                )
            is_first = self.scalar is ScalarOrder.SCALAR_BEFORE_ARRAY
            scalar, args = (args[0], args[1:]) if is_first else (args[-1], args[:-1])
            if not isinstance(scalar, numbers.Number):
                place = "first" if is_first else "last"
                raise TypeError(
                    f"its {place} argument must be a number, not {type(scalar).__name__}"
                )
        if self.arguments:
            args, keywords = args[:arity], self._check_keywords(args[arity:], kwargs)
        elif self.kwargs:
            keywords = kwargs
        elif kwargs:
            raise TypeError(f"it takes no keywords, but was given {', '.join(kwargs)}")
        if len(args) != arity:
            raise TypeError(f"it takes {arity} tensor(s), not {len(args)}")
        return args, make_env(scalar, keywords, is_train, need_grad)

    def _check_keywords(self, extra: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        given = dict(zip(self.arguments, extra, strict=False))
        if len(extra) > len(given) or given.keys() & kwargs.keys():
            raise TypeError("it was given too many arguments")
        given.update(kwargs)
        if unknown := [name for name in given if name not in self.arguments]:
            raise TypeError(f"it has no keyword {unknown[0]!r}, only {', '.join(self.arguments)}")
        for name, argument in self.arguments.items():
            if given.setdefault(name, argument.default) is REQUIRED:
                raise TypeError(f"the keyword {name!r} is required")
            given[name] = argument._convert(given[name])
        return given

    def infer_shape(self, shapes: list[Shape], env: Env) -> Shape:
        if self.shape_function is not None:
            shape = self.shape_function(*shapes, env)
            return shapes[0] if shapes and shape is shapes[0] else as_shape(shape)
        if not shapes:
            raise ValueError("a source needs a shape function")
        if shapes[0] != shapes[-1]:
            raise ValueError(f"the shapes {shapes[0]} and {shapes[-1]} differ")
        return shapes[0]

    def help(self) -> str:
        lines = [self.description, ""] if self.description else []
        return "\n".join([*lines, *map(str, self.arguments.values())]).strip()


def as_shape(shape: Any) -> Shape:
    sizes = tuple(map(operator.index, shape if hasattr(shape, "__len__") else [shape]))
    if sizes and min(sizes) < 0:
        raise ValueError(f"the shape {sizes} is negative")
    return sizes


def named_error(name: str, error: Exception) -> Exception:
    """Return a `TypeError` or `ValueError` like `error`, with the operator's name in front."""
    kind = TypeError if isinstance(error, TypeError) else ValueError
    return kind(f"{name}: {error}")
