"""Calls a simple operator: checks the call, pushes its op, and records it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy

from ..ctx import DevMask
from ..engine import current_engine
from .backward import declare
from .buffer import Buffer
from .env import Env, make_env
from .options import Inplace, Needs, OpReq
from .spec import Function, Spec, named_error
from .tape import RECORDING, Output, Step, Target, leaf_of
from .tensor import Tensor, as_context, wrap

if TYPE_CHECKING:
    from collections.abc import Callable

    from ..ctx import Context
    from ..engine import Engine, OpContext

_CPU, _GPU, _WRITE = DevMask.CPU, DevMask.GPU, OpReq.WRITE
_TENSOR, _recording, _current_engine = Tensor, RECORDING.get, current_engine


def call(spec: Spec, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Tensor:
    engine = _current_engine()
    recording = _recording()
    out: Tensor | None = kwargs.pop("out", None)
    try:
        wanted = (kwargs.pop("ctx", None), kwargs.pop("dtype", None)) if spec.arity == 0 else None
        inputs, env = spec.parse(args, kwargs, recording is True, recording is not None)
        buffers = buffers_of(inputs)
        shape = spec.infer_shape([buffer.shape for buffer in buffers], env)
        if wanted is None:
            ctx, dtype = buffers[0].ctx, _infer_dtype(spec, buffers, env)
        else:
            ctx, dtype = _place_source(spec, env, out, *wanted)
        target = Buffer(engine, shape, dtype, ctx)
        function = spec.functions.get(_GPU if target.is_on_gpu() else _CPU)
        if function is None:
            raise ValueError(f"it has no function for {ctx}")
        req = _WRITE
        if out is not None:
            req = _check_out(out, target, buffers, function, recording is not None)
            target = out._buffer
    except (TypeError, ValueError) as error:
        raise named_error(spec.name, error) from error.__cause__

    step = None
    if recording is not None and dtype.kind == "f":
        origins = [tensor._origin for tensor in inputs]
        if any(origins):
            step = SimpleStep(engine, spec, env, origins, buffers, target)
    overwrites = [target.var_in(engine)]
    if step is not None:
        overwrites.append(step.forward.var)
    engine.push(
        _forward,
        function.fn,
        buffers,
        env,
        target,
        req,
        step,
        reads=[buffer.var_in(engine) for buffer in buffers],
        overwrites=overwrites,
        ctx=ctx,
        name=spec.name,
        requests=spec.requests,
        is_train=env.is_train,
        need_grad=env.need_grad,
    )
    if out is None:
        out = wrap(target)
    else:
        target.writes += 1
    if step is not None:
        step.accept_own_write(target)
        out._origin = Output(step, 0)
    elif out._origin is not None:
        out._origin = leaf_of(out._origin)  # Its value no longer comes from the recorded call.
    return out


def _forward(
    op_ctx: OpContext,
    fn: Callable[..., object],
    inputs: list[Buffer],
    env: Env,
    target: Buffer,
    req: OpReq,
    step: Step | None,
) -> None:
    env.resource = op_ctx.requested
    if step is not None:
        step.note_versions([target])
    returned = fn(
        *[buffer.array for buffer in inputs], env, target.allocated(), req, op_ctx.run_ctx
    )
    if returned is not None:
        check_returned(returned, [target.array])


def check_returned(returned: object, outputs: list[Any]) -> None:
    """Refuse a returned value, since the function has most likely left its outputs unfilled."""
    for value in returned if isinstance(returned, (tuple, list)) else [returned]:
        if value is not None and not any(value is output for output in outputs):
            raise TypeError(
                "an operator must fill its outputs, as ops.assign does, not return a value"
            )


def buffers_of(inputs: tuple[Any, ...]) -> list[Buffer]:
    buffers: list[Buffer] = []
    for tensor in inputs:
        if type(tensor) is not _TENSOR:
            raise TypeError(f"an input is a {type(tensor).__name__}; wrap it with ops.tensor")
        buffer = tensor._buffer
        if buffers and not buffer.is_beside(buffers[0].ctx):
            raise ValueError(
                f"the inputs are on {buffers[0].ctx} and {tensor.ctx}; move one with to()"
            )
        buffers.append(buffer)
    return buffers


def _infer_dtype(spec: Spec, inputs: list[Buffer], env: Env) -> numpy.dtype[Any]:
    if spec.dtype_function is not None:
        dtype: Any = spec.dtype_function(*[buffer.dtype for buffer in inputs], env)
        is_known = inputs and dtype is inputs[0].dtype
        return inputs[0].dtype if is_known else numpy.dtype(dtype)
    if inputs and inputs[0].dtype != inputs[-1].dtype:
        raise TypeError(f"the dtypes {inputs[0].dtype} and {inputs[-1].dtype} differ")
    return inputs[0].dtype if inputs else numpy.dtype(float)


def _place_source(
    spec: Spec, env: Env, out: Tensor | None, ctx: Any, dtype: Any
) -> tuple[Context, numpy.dtype[Any]]:
    if type(out) is Tensor:
        ctx, dtype = ctx or out.ctx, out.dtype if dtype is None else dtype
    chosen = _infer_dtype(spec, [], env) if dtype is None else numpy.dtype(dtype)
    if chosen.kind not in spec.source_kinds:
        raise TypeError(f"it cannot make values of dtype {chosen}")
    return as_context(ctx), chosen


def _check_out(
    out: Tensor, result: Buffer, inputs: list[Buffer], function: Function, is_recording: bool
) -> OpReq:
    (buffer,) = buffers_of((out,))
    if buffer.shape != result.shape or not buffer.is_beside(result.ctx):
        raise ValueError(
            f"the result has shape {result.shape} on {result.ctx}, "
            f"but out has shape {buffer.shape} on {buffer.ctx}"
        )
    if buffer.dtype != result.dtype:
        raise TypeError(f"the result has dtype {result.dtype}, but out has {buffer.dtype}")
    if is_recording and leaf_of(out._origin) is not None:
        raise ValueError("a tensor with attach_grad() cannot be changed inside ops.record()")
    if buffer not in inputs:
        return _WRITE
    if function.inplace is Inplace.NONE or buffer in inputs[1:]:
        allowed = "an input" if function.inplace is Inplace.NONE else "its right operand"
        raise ValueError(f"out must not be {allowed}")
    return OpReq.WRITE_INPLACE


class SimpleStep(Step):
    def __init__(
        self,
        engine: Engine,
        spec: Spec,
        env: Env,
        origins: list[Any],
        inputs: list[Buffer],
        output: Buffer,
    ) -> None:
        self._ctx, self._env, self._requests = output.ctx, env, spec.requests
        self._gradient = gradient = spec.gradients.get(output.ctx.dev_mask)
        self._needs = Needs.NOTHING if gradient is None else gradient.needs
        needed = {Needs.NOTHING: [], Needs.OUTPUT: [output], Needs.INPUTS: inputs}[self._needs]
        super().__init__(engine, spec.name, origins, inputs, needed)

    def accept_own_write(self, output: Buffer) -> None:
        if self._needs is Needs.OUTPUT:
            self.writes = [output.writes]

    def check(self) -> None:
        if self._gradient is None:
            raise RuntimeError(f"{self.name}: it has no gradient for {self._ctx}; see set_gradient")
        super().check()

    def may_overwrite_out_grad(self) -> bool:
        return self._gradient is not None and self._gradient.inplace is not Inplace.NONE

    def push_backward(
        self, engine: Engine, out_grads: dict[int, Buffer], targets: list[Target]
    ) -> None:
        roles: dict[str, Any] = declare(engine, [out_grads[0], *self.needed], targets)
        roles["reads"].append(self.forward.var_in(engine))
        engine.push(
            self._backward,
            out_grads[0],
            targets,
            ctx=self._ctx,
            name=f"{self.name}_backward",
            requests=self._requests,
            is_train=self._env.is_train,
            **roles,
        )

    def _backward(self, op_ctx: OpContext, out_grad: Buffer, targets: list[Target]) -> None:
        assert self._gradient is not None
        self.check_versions()
        forward = self._env
        env = make_env(forward.scalar, forward.kwargs, forward.is_train, forward.need_grad)
        env.saved, env.resource = forward.saved, op_ctx.requested
        in_grads = [buffer.allocated() for buffer, _ in targets]
        returned = self._gradient.fn(
            out_grad.array,
            *[buffer.array for buffer in self.needed],
            env,
            *in_grads,
            *[req for _, req in targets],
            op_ctx.run_ctx,
        )
        check_returned(returned, in_grads)
