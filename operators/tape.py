"""What is recorded during the forward pass, for the backward pass to follow."""

from __future__ import annotations

from contextlib import contextmanager
from contextvars import ContextVar
from itertools import count
from typing import TYPE_CHECKING, NamedTuple

from .buffer import Anchor, Buffer

if TYPE_CHECKING:
    from collections.abc import Iterator

    from ..engine import Engine
    from .options import OpReq

# The value is None outside `record`, and that block's `is_train` inside it.
RECORDING: ContextVar[bool | None] = ContextVar("depengine.recording", default=None)
_serials = count()


@contextmanager
def record(is_train: bool = True) -> Iterator[None]:
    """Record the operators that this thread or task calls, for ``Tensor.backward``."""
    token = RECORDING.set(bool(is_train))
    try:
        yield
    finally:
        RECORDING.reset(token)


class Leaf:
    """Where a backward pass stores the gradient that ``attach_grad`` asked for."""

    def __init__(self, grad: Buffer, adds: bool) -> None:
        self.grad = grad
        self.adds = adds


class Output(NamedTuple):
    step: Step
    position: int


# A tensor's origin says where its gradient goes: to a leaf, to the step that made it, or nowhere.
Origin = Leaf | Output | None
Target = tuple[Buffer, "OpReq"]


def leaf_of(origin: Origin) -> Leaf | None:
    return origin.step.leaves.get(origin.position) if isinstance(origin, Output) else origin


class Step:
    """One recorded call. Tensors refer to their steps, so a step holds buffers to avoid a cycle."""

    def __init__(
        self,
        engine: Engine,
        name: str,
        origins: list[Origin],
        inputs: list[Buffer],
        needed: list[Buffer],
    ) -> None:
        self.serial = next(_serials)
        self.name = name
        self.origins = origins
        self.leaves: dict[int, Leaf] = {}  # These are for outputs with ``attach_grad``.
        # The forward op writes this variable, so that the backward op finds its `saved` complete.
        self.forward = Anchor(engine, carries_failure=True)
        self.input_kinds = [(buffer.shape, buffer.dtype, buffer.ctx) for buffer in inputs]
        self.needed = needed
        self.writes = [buffer.writes for buffer in needed]
        self.versions: list[tuple[object, int]] = []

    def check(self) -> None:
        """Raise unless the step's backward op can be pushed."""
        if self.writes != [buffer.writes for buffer in self.needed]:
            raise self._overwritten()

    def note_versions(self, written: list[Buffer]) -> None:
        """Note the versions of the needed buffers. The forward op calls this.

        Unlike `Buffer.writes`, a version also counts the writes of ops that are not operators.
        """
        self.versions = [(kept.var, kept.var.version + (kept in written)) for kept in self.needed]

    def check_versions(self) -> None:
        """Raise if a needed buffer has changed since the forward op. The backward op calls this.

        A buffer on a GPU is not checked, because its version lags behind the queued work.
        """
        for kept, (var, version) in zip(self.needed, self.versions, strict=True):
            if kept.var is var and not kept.is_on_gpu() and kept.var.version != version:
                raise self._overwritten()

    def may_overwrite_out_grad(self) -> bool:
        return False

    def push_backward(
        self, engine: Engine, out_grads: dict[int, Buffer], targets: list[Target]
    ) -> None:
        """Push the backward op.

        `out_grads` maps an output's position to its gradient. `targets` has a distinct buffer for
        the gradient of each input.
        """
        raise NotImplementedError

    def _overwritten(self) -> RuntimeError:
        return RuntimeError(
            f"{self.name}: a value that its gradient needs has been overwritten; make that change "
            "after backward(), or to a new tensor. To leave this call out of the backward pass, "
            "go on from a copy of its result, made with to() outside ops.record()"
        )
