"""What an op's function is given as its first argument."""

from __future__ import annotations

import threading
from typing import TYPE_CHECKING, Any

from ...ctx.context import HOST
from ...ctx.errors import EngineError
from ...ctx.run_context import RunContext
from .cancelling import add_cancel_callback
from .failures import Failure, raised
from .lock import this_thread
from .node import OpNode, label

if TYPE_CHECKING:
    from collections.abc import Callable

    from ...ctx.aux_stream import SyncedGPUAuxStream
    from ...ctx.resources import Resource

_ON_HOST = RunContext(HOST)


class OpContext:
    """The running op's view of itself."""

    def __init__(self, op: OpNode) -> None:
        self._op = op

    @property
    def need_grad(self) -> bool:
        """As given at the push."""
        return self._op.need_grad

    @property
    def is_train(self) -> bool:
        """As given at the push."""
        return self._op.is_train

    @property
    def run_ctx(self) -> RunContext:
        """Where the op is running."""
        assert self._op.ctx is not None
        job = self._op.job
        if self._op.ctx is HOST and self._op.bulk_run is None:
            return _ON_HOST
        launch = None if job is None else job.launch
        return RunContext(self._op.ctx, self._op.bulk_run is not None, launch)

    @property
    def requested(self) -> tuple[Resource, ...]:
        """One `Resource` for each of the push's ``requests``, in order."""
        return self._op.resources

    @property
    def cancel_requested(self) -> bool:
        """Whether ``cancel()`` was called while the op was running. Long ops may poll it."""
        return self._op.cancel_requested

    @property
    def input_error(self) -> BaseException | None:
        """The failure that a ``no_skip`` op is running in spite of."""
        error = self._op.input_error
        return error.dependency_error() if isinstance(error, Failure) else error

    def get_stream(self) -> Any:
        """The op's CuPy stream, or None on a CPU context."""
        return self.run_ctx.get_stream()

    def get_gpu_aux_stream(self) -> SyncedGPUAuxStream:
        """A context manager for work that may overlap the op's own stream."""
        return self.run_ctx.get_gpu_aux_stream()

    def on_cancel(self, fn: Callable[[], object]) -> None:
        """Call ``fn()`` once if cancellation is, or already has been, requested."""
        if not callable(fn):
            raise TypeError(f"fn must be callable, not {fn!r}")
        scheduler = self._op.scheduler
        scheduler.lock.call_soon(add_cancel_callback, self._op, fn)

    def async_on_complete(
        self, error: BaseException | None = None, *, result: Any = None, stream: Any = None
    ) -> None:
        """Finish an op pushed with ``push_async``. Call it once, from any thread.

        A GPU op finishes after what has been queued on its own stream, and on `stream`.
        """
        raise EngineError(
            "async_on_complete is for ops pushed with push_async; this one finishes by returning"
        )

    def __repr__(self) -> str:
        return f"<OpContext of {label(self._op.name, self._op.code, self._op.lasti)}>"


class AsyncOpContext(OpContext):
    """The engine does not keep one, so it is collected once nobody can complete the op."""

    def __init__(self, op: OpNode) -> None:
        self._op = op
        # Taken by whoever ends the op. Unlike the engine's lock, a finaliser can always try it.
        self._ending = threading.Lock()

    def async_on_complete(
        self, error: BaseException | None = None, *, result: Any = None, stream: Any = None
    ) -> None:
        if stream is not None and not hasattr(stream, "__cuda_stream__"):
            raise TypeError(f"stream must be a CUDA stream, not {stream!r}")
        if stream is not None and self._op.job is None and not self._op.done:
            raise ValueError("stream is only for an op that was pushed to a GPU")
        if error is not None and not isinstance(error, BaseException):
            meant = f"{error.__name__}()" if isinstance(error, type) else f"result={error!r}"
            raise TypeError(f"error must be an exception instance; did you mean {meant}?")
        if not self._ending.acquire(False):
            op = self._op
            raise EngineError(
                f"op {label(op.name, op.code, op.lasti)} has already completed or failed"
            ) from error
        self._end(error, result, stream)

    def _end(self, error: BaseException | None, result: Any, stream: Any) -> None:
        op = self._op
        if (job := op.job) is not None:
            job.seal(op, stream)
        failure = None if error is None else raised(op, error)
        if failure is None and op.outcome is not None:
            op.outcome._value = result
        op.scheduler.lock.call_soon(op.scheduler.conclude, op, failure, this_thread())

    def __del__(self) -> None:
        if self._ending.acquire(False):
            error = EngineError(
                "async_on_complete was garbage-collected without being called; call it, or use "
                "push for a function that finishes by returning"
            )
            self._end(error, None, None)
