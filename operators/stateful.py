"""Operators that keep state between calls."""

from __future__ import annotations

import abc
import warnings
from typing import TYPE_CHECKING, Any, Self

import numpy

from ..ctx import ResourceRequest
from ..engine import current_engine
from .backward import declare
from .buffer import Anchor, Buffer, Shape
from .options import OpReq, assign
from .simple import buffers_of, check_returned
from .spec import as_shape, named_error
from .tape import RECORDING, Output, Step, Target
from .tensor import filled, wrap

if TYPE_CHECKING:
    from ..engine import Engine, OpContext, Var

_REQUESTS = (ResourceRequest.TEMP_SPACE, ResourceRequest.RANDOM)


class OpResource:
    """What `CustomStatefulOp.forward` and ``backward`` get besides arrays.

    `saved` is a dict that one forward call shares with its backward.
    """

    __module__ = "depengine.operators"
    op_ctx: OpContext
    saved: dict[Any, Any]

    def __init__(self, op_ctx: OpContext, saved: dict[Any, Any]) -> None:
        self.op_ctx = op_ctx
        self.saved = saved

    def alloc_cpu(self, nbytes: int) -> Any:
        """Return an array of uninitialised bytes on the host, which is valid during this call."""
        if self.get_cuda_stream() is not None:
            return numpy.empty(nbytes, numpy.uint8)
        return self.op_ctx.requested[0].get_space(nbytes, numpy.uint8)

    def alloc_gpu(self, nbytes: int) -> Any:
        """Return an array of uninitialised bytes on the op's GPU, which is valid during this call.

        Raises `RuntimeError` if the op runs on the CPU.
        """
        if self.get_cuda_stream() is None:
            raise RuntimeError(
                f"alloc_gpu() needs a GPU, but this runs on {self.op_ctx.run_ctx.ctx}"
            )
        return self.op_ctx.requested[0].get_space(nbytes, numpy.uint8)

    def get_cuda_stream(self) -> Any:
        """Return the op's CuPy stream, or None on the CPU."""
        return self.op_ctx.get_stream()

    def get_random(self) -> Any:
        """Return a ``Generator`` on the op's device, whose draws follow from the engine's seed."""
        return self.op_ctx.requested[1].get_random()

    def __repr__(self) -> str:
        return f"<OpResource on {self.op_ctx.run_ctx.ctx}>"


class CustomStatefulOp(abc.ABC):
    """The base class of an operator that keeps state between calls. A subclass defines `forward`.

    Calls on one instance run in order. Calls on different instances can overlap.
    """

    __module__ = "depengine.operators"

    ignore_warn = False
    __created = False
    __anchor: Anchor | None = None

    @classmethod
    def create(cls, /, *args: Any, **kwargs: Any) -> Self:
        """Return an instance that closes itself once it is dropped and its ops have finished."""
        instance = cls(*args, **kwargs)
        instance.__created = True
        return instance

    def was_created(self) -> bool:
        """Return whether `create` made this instance."""
        return self.__created

    @abc.abstractmethod
    def forward(self, inputs: list[Any], outputs: list[Any], op_res: OpResource) -> None:
        """Fill the arrays in `outputs`, in place, from the arrays in `inputs`."""

    def backward(self, inputs: list[Any], outputs: list[Any], op_res: OpResource) -> None:
        """Fill `outputs` with a gradient for each input of `forward`.

        `inputs` has the gradients of the forward outputs, then the forward inputs, and then the
        forward outputs. The default raises `NotImplementedError`.
        """
        raise NotImplementedError(f"{type(self).__name__}: backward is not supported")

    def close(self) -> None:  # noqa: B027
        """Release the instance's resources. The default does nothing."""

    def infer_shape(self, shapes: list[Shape]) -> list[Shape]:
        """Return the shape of each output. By default there is one, shaped like the first input."""
        return shapes[:1]

    def infer_dtype(self, dtypes: list[numpy.dtype[Any]]) -> list[Any]:
        """Return each output's dtype, or one dtype for all. The default is the first input's."""
        return dtypes[:1]

    def __call__(self, /, *inputs: Any) -> Any:
        """Push `forward`. Returns a tensor, or a tuple of them if there are several outputs."""
        engine, recording, name = current_engine(), RECORDING.get(), type(self).__name__
        try:
            buffers = buffers_of(inputs)
            outputs = self.__make_outputs(engine, buffers)
        except (TypeError, ValueError) as error:
            raise named_error(name, error) from error.__cause__
        saved: dict[Any, Any] = {}
        step, overwrites = None, [buffer.var for buffer in outputs]
        if recording is not None and any(origins := [tensor._origin for tensor in inputs]):
            step = _StatefulStep(engine, self, origins, buffers, outputs, saved, recording)
            overwrites.append(step.forward.var)
        engine.push(
            _forward,
            self,
            buffers,
            outputs,
            saved,
            step,
            reads=[buffer.var_in(engine) for buffer in buffers],
            writes=self._depengine_state(engine),
            overwrites=overwrites,
            ctx=buffers[0].ctx,
            name=name,
            requests=_REQUESTS,
            is_train=recording is True,
            need_grad=recording is not None,
        )
        tensors = tuple(map(wrap, outputs))
        for position, tensor in enumerate(tensors):
            if step is not None and tensor.dtype.kind == "f":
                tensor._origin = Output(step, position)
        return tensors[0] if len(tensors) == 1 else tensors

    def __make_outputs(self, engine: Engine, inputs: list[Buffer]) -> list[Buffer]:
        if not inputs:
            raise TypeError("it takes at least one tensor")
        shapes = self.infer_shape([buffer.shape for buffer in inputs])
        dtypes = list(self.infer_dtype([buffer.dtype for buffer in inputs]))
        if not isinstance(shapes, list) or len(dtypes) not in (1, len(shapes)):
            raise ValueError("infer_shape and infer_dtype must give lists with an item per output")
        return [
            Buffer(engine, as_shape(shape), numpy.dtype(dtype), inputs[0].ctx)
            for shape, dtype in zip(shapes, dtypes * len(shapes), strict=False)
        ]

    def _depengine_state(self, engine: Engine) -> Var:
        if self.__anchor is None:
            if not (self.__created or self.ignore_warn):
                warnings.warn(
                    f"this {type(self).__name__} was not made by create(), so call its close() "
                    "yourself; set ignore_warn to silence this",
                    stacklevel=3,
                )
            # Two threads may get here at once, and must agree.
            anchor = Anchor(engine, carries_failure=False)
            vars(self).setdefault("_CustomStatefulOp__anchor", anchor)
        assert self.__anchor is not None
        return self.__anchor.var_in(engine)

    def __del__(self) -> None:
        if self.__created:  # Each op holds the instance, so all of them have finished.
            self.close()


def _forward(
    op_ctx: OpContext,
    instance: CustomStatefulOp,
    inputs: list[Buffer],
    outputs: list[Buffer],
    saved: dict[Any, Any],
    step: Step | None,
) -> None:
    if step is not None:
        step.note_versions(outputs)
    arrays = [buffer.allocated() for buffer in outputs]
    _fill(instance.forward, [buffer.array for buffer in inputs], arrays, OpResource(op_ctx, saved))


def _fill(method: Any, inputs: list[Any], outputs: list[Any], op_res: OpResource) -> None:
    given = list(outputs)
    check_returned(method(inputs, given, op_res), given)
    if any(new is not old for new, old in zip(given, outputs, strict=False)):
        raise TypeError(f"{method.__qualname__} replaced an output; write outputs[i][...] = value")


class _StatefulStep(Step):
    def __init__(
        self,
        engine: Engine,
        instance: CustomStatefulOp,
        origins: list[Any],
        inputs: list[Buffer],
        outputs: list[Buffer],
        saved: dict[Any, Any],
        is_train: bool,
    ) -> None:
        super().__init__(engine, type(instance).__name__, origins, inputs, inputs + outputs)
        self._instance, self._outputs = instance, outputs
        self._saved, self._is_train = saved, is_train

    def check(self) -> None:
        if type(self._instance).backward is CustomStatefulOp.backward:
            raise NotImplementedError(f"{self.name}: backward is not supported")
        super().check()

    def push_backward(
        self, engine: Engine, out_grads: dict[int, Buffer], targets: list[Target]
    ) -> None:
        grads = [out_grads.get(i) or filled(output, 0) for i, output in enumerate(self._outputs)]
        roles: dict[str, Any] = declare(engine, grads + self.needed, targets)
        roles["reads"].append(self.forward.var_in(engine))
        roles["writes"].append(self._instance._depengine_state(engine))
        engine.push(
            self._backward,
            grads,
            targets,
            ctx=grads[0].ctx,
            name=f"{self.name}_backward",
            requests=_REQUESTS,
            is_train=self._is_train,
            **roles,
        )

    def _backward(self, op_ctx: OpContext, grads: list[Buffer], targets: list[Target]) -> None:
        self.check_versions()
        xp = op_ctx.run_ctx.xp
        arrays = [
            xp.empty(grad.shape, grad.dtype) if req is OpReq.ADD else grad.allocated()
            for grad, req in targets
        ]
        inputs = [buffer.array for buffer in grads + self.needed]
        _fill(self._instance.backward, inputs, arrays, OpResource(op_ctx, self._saved))
        for (grad, req), array in zip(targets, arrays, strict=True):
            if req is OpReq.ADD:
                assign(grad.array, req, array)


class StatefulEntry:
    """What `get` returns for a stateful operator. Each call of it uses a new instance."""

    def __init__(self, name: str, cls: type[CustomStatefulOp]) -> None:
        self.name, self.create, self.__doc__ = name, cls.create, cls.__doc__

    def __call__(self, /, *inputs: Any, **kwargs: Any) -> Any:
        return self.create(**kwargs)(*inputs)

    def __repr__(self) -> str:
        return f"<stateful operator {self.name!r}>"

    def _symbol_name(self) -> str:
        return self.name
