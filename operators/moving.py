"""Copies a buffer to another context."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ..engine import FnProperty
from .backward import push_assign
from .buffer import Buffer
from .options import OpReq
from .tape import Step, Target

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from ..engine import Engine, OpContext


def push_copy(engine: Engine, target: Buffer, source: Buffer) -> None:
    if target.is_on_gpu():
        ctx, prop = target.ctx, FnProperty.COPY_TO_GPU
    else:
        ctx, prop = source.ctx, FnProperty.COPY_FROM_GPU
    reads, overwrites = source.var_in(engine), target.var_in(engine)
    engine.push(copy, target, source, reads=reads, overwrites=overwrites, ctx=ctx, prop=prop)


def copy(op_ctx: OpContext, target: Buffer, source: Buffer) -> None:
    """Copy between any two devices. A raw copy is safe, because buffers are always contiguous."""
    array = target.allocated()
    if target.is_on_gpu() and source.is_on_gpu():
        array.data.copy_from_device_async(source.array.data, array.nbytes)
    elif target.is_on_gpu():
        array.set(source.array)
    elif source.is_on_gpu():
        source.array.get(out=array)
    else:
        array[...] = source.array


def copy_to_host(op_ctx: OpContext | None, source: Buffer) -> NDArray[Any]:
    return source.array.get() if source.is_on_gpu() else source.array.copy()  # type: ignore[no-any-return]


class MoveStep(Step):
    def push_backward(
        self, engine: Engine, out_grads: dict[int, Buffer], targets: list[Target]
    ) -> None:
        ((grad, req),) = targets
        copied = grad.like(engine) if req is OpReq.ADD else grad
        push_copy(engine, copied, out_grads[0])
        if copied is not grad:
            push_assign(engine, (grad, req), copied)
