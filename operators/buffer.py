"""A tensor's memory. It is allocated by the first op that writes it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy

from ..ctx import Context, DeviceType, empty

if TYPE_CHECKING:
    from ..engine import Engine, Var

Shape = tuple[int, ...]
_CPU, _GPU = DeviceType.CPU, DeviceType.GPU
_empty_on_host = numpy.empty


class Anchor:
    """Holds a variable, and replaces it with a new one when it is used with another engine."""

    def __init__(self, engine: Engine, carries_failure: bool) -> None:
        self.engine = engine
        self.carries_failure = carries_failure
        self.var = engine.new_var(carries_failure=carries_failure)

    def var_in(self, engine: Engine) -> Var:
        if engine is not self.engine:
            self.engine.wait_to_write(self.var)
            self.engine, self.var = engine, engine.new_var(carries_failure=self.carries_failure)
        return self.var


class Buffer(Anchor):
    def __init__(self, engine: Engine, shape: Shape, dtype: numpy.dtype[Any], ctx: Context) -> None:
        self.engine, self.var, self.carries_failure = engine, engine.new_var(), True
        self.shape, self.dtype, self.ctx = shape, dtype, ctx
        self.array: Any = None
        self.writes = 0  # This counts the writes that operators have pushed, except the first.

    def like(self, engine: Engine) -> Buffer:
        return Buffer(engine, self.shape, self.dtype, self.ctx)

    def is_on_gpu(self) -> bool:
        return self.ctx.device_type is _GPU

    def is_beside(self, ctx: Context) -> bool:
        """Say whether an op on `ctx` can use this memory. All host contexts share their memory."""
        return (
            ctx is self.ctx
            or ctx == self.ctx
            or _GPU not in (ctx.device_type, self.ctx.device_type)
        )

    def allocated(self) -> Any:
        """Return the array, allocating it if need be. Call this only in an op that writes it."""
        if self.array is None:
            if self.ctx.device_type is _CPU:
                self.array = _empty_on_host(self.shape, self.dtype)
            else:
                self.array = empty(self.shape, self.dtype, self.ctx)
        return self.array
