"""An array whose operators return at once."""

from __future__ import annotations

import numbers
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal, NoReturn

import numpy

from ..ctx import Context, DeviceType, current_context, empty
from ..engine import COMPILED, Op, current_engine
from .arithmetic import Arithmetic
from .backward import push_backward
from .buffer import Buffer, Shape
from .moving import MoveStep, copy_to_host, push_copy
from .tape import RECORDING, Leaf, Origin, Output, leaf_of

if TYPE_CHECKING:
    from numpy.typing import DTypeLike, NDArray

    from ..engine import OpContext, Var

# `builtin` fills this table. It imports this module, so this module cannot import it.
ARITHMETIC: dict[str, Callable[..., Any]] = {}


class Tensor(Arithmetic):
    """An array whose operators push their work to the engine and return at once.

    `tensor` and the operators make tensors. A tensor can be a target of ``engine.push``.
    """

    __module__ = "depengine.operators"
    __slots__ = ("__weakref__", "_buffer", "_origin")
    _buffer: Buffer
    _origin: Origin

    def __init__(self, *args: object, **kwargs: object) -> None:
        raise TypeError("a Tensor is made by ops.tensor(data) or by an operator")

    @property
    def shape(self) -> Shape:
        """The tensor's shape. Reading it does not wait."""
        return self._buffer.shape

    @property
    def dtype(self) -> numpy.dtype[Any]:
        """The tensor's dtype. Reading it does not wait."""
        return self._buffer.dtype

    @property
    def ctx(self) -> Context:
        """The device that holds the tensor's memory and runs its operators."""
        return self._buffer.ctx

    @property
    def data(self) -> Any:
        """The NumPy or CuPy array. Use it only inside an op that has the tensor as a target."""
        return self._buffer.allocated()

    @property
    def grad(self) -> Tensor | None:
        """The gradient that `backward` fills, or None if `attach_grad` has not been called."""
        leaf = leaf_of(self._origin)
        return None if leaf is None else wrap(leaf.grad)

    @grad.setter
    def grad(self, updated: Tensor) -> None:
        # This setter exists only so that `x.grad *= 2` works.
        own = self.grad
        if own is None or getattr(updated, "_buffer", None) is not own._buffer:
            raise AttributeError("grad cannot be replaced; change it in place, or attach_grad()")

    def __depengine_var__(self) -> Var:
        buffer = self._buffer
        return buffer.var_in(current_engine()) if buffer.engine.closed else buffer.var

    def numpy(self) -> NDArray[Any]:
        """Wait for the tensor, and return a copy on the host. Raises the error of a failed op."""
        buffer, engine, var = self._buffer, self._buffer.engine, self._buffer.var
        engine.wait_for_var(var)
        version, values = var.version, copy_to_host(None, buffer)
        engine.wait_for_var(var)
        if var.version != version:  # Another thread's op wrote the tensor during the copy.
            values = engine.push(copy_to_host, buffer, reads=var, ctx=buffer.ctx).result()
        return values

    def to(self, ctx: Context | str) -> Tensor:
        """Return a copy on `ctx`. Inside `record`, gradients flow back through the copy."""
        engine = current_engine()
        moved = wrap(Buffer(engine, self.shape, self.dtype, as_context(ctx)))
        push_copy(engine, moved._buffer, self._buffer)
        if RECORDING.get() is not None and self._origin is not None:
            moved._origin = Output(MoveStep(engine, "to", [self._origin], [self._buffer], []), 0)
        return moved

    def attach_grad(self, req: Literal["write", "add"] = "write") -> None:
        """Make each `backward` that reaches this tensor write its gradient to `grad`, or add it.

        `grad` starts at zero. If the tensor was computed, gradients still flow to its inputs.
        Raises `TypeError` unless the tensor is floating-point, and `ValueError` for another `req`.
        """
        if req not in ("write", "add"):
            raise ValueError(f"req must be 'write' or 'add', not {req!r}")
        if self.dtype.kind != "f":
            raise TypeError(f"only a floating-point tensor has a gradient, not one of {self.dtype}")
        grad, adds = filled(self._buffer, 0), req == "add"
        if (leaf := leaf_of(self._origin)) is not None:  # Recorded calls may refer to it.
            leaf.grad, leaf.adds = grad, adds
        elif isinstance(self._origin, Output):
            self._origin.step.leaves[self._origin.position] = Leaf(grad, adds)
        else:
            self._origin = Leaf(grad, adds)

    def backward(self, out_grad: Tensor | None = None) -> None:
        """Push the backward pass of the recorded calls that made this tensor.

        `out_grad` is the gradient of this tensor, by default all ones. Raises `RuntimeError` if the
        tensor was not computed inside `record`, or if an operator has no gradient function or has
        overwritten a value that the pass needs.
        """
        if not isinstance(self._origin, Output):
            raise RuntimeError(
                "backward() needs a tensor that was computed inside `with ops.record():` from one "
                "with attach_grad()"
            )
        if out_grad is None:
            grad = filled(self._buffer, 1)
        elif not isinstance(out_grad, Tensor):
            raise TypeError(f"out_grad must be a Tensor, not {type(out_grad).__name__}")
        elif out_grad.shape != self.shape or not out_grad._buffer.is_beside(self.ctx):
            raise ValueError(f"out_grad must have shape {self.shape} and be on {self.ctx}")
        elif out_grad.dtype != self.dtype:
            raise TypeError(f"out_grad must have dtype {self.dtype}, not {out_grad.dtype}")
        else:
            grad = out_grad._buffer
        push_backward(current_engine(), self._origin, grad, is_private=out_grad is None)

    def _apply(self, name: str, *operands: Any) -> Any:
        return ARITHMETIC[name](*operands)

    def _update(self, name: str, other: Tensor | float) -> Any:
        return ARITHMETIC[name](self, self.to(self.ctx) if other is self else other, out=self)

    def __iadd__(self, other: Tensor | float) -> Tensor:
        return self._update("add", other)  # type: ignore[no-any-return]

    def __isub__(self, other: Tensor | float) -> Tensor:
        return self._update("subtract", other)  # type: ignore[no-any-return]

    def __imul__(self, other: Tensor | float) -> Tensor:
        return self._update("multiply", other)  # type: ignore[no-any-return]

    def __itruediv__(self, other: Tensor | float) -> Tensor:
        return self._update("divide", other)  # type: ignore[no-any-return]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("a Tensor gives NumPy only copies; numpy.from_dlpack shares memory")
        return numpy.asarray(self.numpy(), dtype)

    def __float__(self) -> float:
        return float(self.numpy().item())

    def __bool__(self) -> bool:
        return bool(self.numpy())

    def __eq__(self, other: object) -> Any:
        is_array = hasattr(other, "__array__") and not isinstance(other, (Tensor, Op, type))
        if not (is_array or isinstance(other, (numbers.Number, str, bytes))):
            return NotImplemented
        message = "== and != compare the Tensor itself; call numpy() to compare its values"
        # Compiled code has no frame of its own.
        warnings.warn(message, RuntimeWarning, stacklevel=1 if COMPILED else 2)
        return False

    def __hash__(self) -> int:
        return object.__hash__(self)

    def __dlpack__(self, **options: Any) -> Any:
        self._buffer.engine.wait_to_write(self._buffer.var)
        return self._buffer.array.__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return (2, self.ctx.device_id) if self._buffer.is_on_gpu() else (1, 0)

    def __reduce__(self) -> NoReturn:
        raise TypeError("a Tensor cannot be pickled or copied; use numpy() or to()")

    def __repr__(self) -> str:
        values = numpy.array2string(self.numpy(), separator=", ", prefix="Tensor(")
        return f"Tensor({values}, dtype={self.dtype}, ctx={self.ctx})"


def wrap(buffer: Buffer) -> Tensor:
    made = object.__new__(Tensor)
    made._buffer, made._origin = buffer, None
    return made


def as_context(ctx: Context | str | None) -> Context:
    if ctx is None:
        return current_context()
    return ctx if isinstance(ctx, Context) else Context.parse(ctx)


def filled(like: Buffer, value: float) -> Buffer:
    engine = current_engine()
    buffer = like.like(engine)
    engine.push(fill, buffer, value, overwrites=buffer.var, ctx=buffer.ctx)
    return buffer


def fill(op_ctx: OpContext, buffer: Buffer, value: float) -> None:
    buffer.allocated().fill(value)


def tensor(data: Any, ctx: Context | str | None = None, dtype: DTypeLike | None = None) -> Tensor:
    """Return a tensor with a copy of `data`, on `ctx` or else on the current context.

    Raises `TypeError` if `data` is not numeric.
    """
    context = as_context(ctx)
    is_cupy = hasattr(data, "__cuda_array_interface__") and hasattr(data, "get")
    array = numpy.array(data.get() if is_cupy else data, dtype, order="C")
    if array.dtype.kind not in "biufc":
        raise TypeError(f"data must be numbers, but has dtype {array.dtype}")
    engine = current_engine()
    buffer = Buffer(engine, array.shape, array.dtype, context)
    if context.device_type is DeviceType.CPU:
        buffer.array = array
    elif context.device_type is DeviceType.CPU_PINNED:
        buffer.array = empty(array.shape, array.dtype, context)
        buffer.array[...] = array
    else:
        staged = Buffer(engine, array.shape, array.dtype, Context.cpu())
        staged.array = array
        push_copy(engine, buffer, staged)
    return wrap(buffer)
