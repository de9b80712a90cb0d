"""What an op's function is given as its first argument."""

from __future__ import annotations

import threading
from typing import TYPE_CHECKING, Any

from ...ctx.context import HOST
from ...ctx.errors import EngineError
from ...ctx.run_context import RunContext
from ..core.callbacks import Callback
from ..core.cancelling import add_cancel_listener
from ..core.failures import Failure, raised
from ..core.interfaces import Job, Listener
from ..core.lock import raise_if_any
from ..core.node import OpNode, set_result
from ..core.scheduler import Scheduler, scheduler_of
from ..core.thread_state import this_thread
from ..runtime.free_lists import use_free_lists

if TYPE_CHECKING:
    from collections.abc import Callable

    from ...ctx.cuda.allocator import GpuCall
    from ...ctx.cuda.aux_stream import SyncedGPUAuxStream
    from ...ctx.resources import Resource
    from ..settings import FnProperty

_ON_HOST = RunContext(HOST)


class StreamJob(Job):
    """The job of an op that queues its work on a stream."""

    prop: FnProperty
    gpu_call: GpuCall | None = None

    def record_end(self, op: OpNode, stream: object) -> None:
        """Note, without the lock, that the op has queued all its work, perhaps on `stream` too."""
        raise NotImplementedError


class OpContext:
    """What a running op knows about itself. Its function gets this as the first argument."""

    def __init__(self, op: OpNode) -> None:
        self._op = op

    @property
    def need_grad(self) -> bool:
        """The `need_grad` argument of the push."""
        return self._op.spec.need_grad

    @property
    def is_train(self) -> bool:
        """The `is_train` argument of the push."""
        return self._op.spec.is_train

    @property
    def run_ctx(self) -> RunContext:
        """The `RunContext`, which says where the op is running."""
        ctx, job, is_bulk = self._op.spec.ctx, self._op.job, self._op.bulk is not None
        assert ctx is not None
        if ctx is HOST and not is_bulk:
            return _ON_HOST
        return RunContext(ctx, is_bulk, job.gpu_call if isinstance(job, StreamJob) else None)

    @property
    def requested(self) -> tuple[Resource, ...]:
        """One `Resource` for each of the push's ``requests``, in order."""
        return () if self._op.run is None else self._op.run.resources

    @property
    def cancel_requested(self) -> bool:
        """Whether ``cancel()`` was called while the op was running. Long ops may poll it."""
        return self._op.run is not None and self._op.run.cancel_requested

    @property
    def input_error(self) -> BaseException | None:
        """For a ``no_skip`` op, the exception of an input that has failed. Otherwise None."""
        error = None if self._op.run is None else self._op.run.input_error
        return error.dependency_error() if isinstance(error, Failure) else error

    def get_stream(self) -> Any:
        """Return the op's CuPy stream, or None on a CPU context."""
        return self.run_ctx.get_stream()

    def get_gpu_aux_stream(self) -> SyncedGPUAuxStream:
        """Return a context manager for work that may overlap the op's own stream."""
        return self.run_ctx.get_gpu_aux_stream()

    def on_cancel(self, fn: Callable[[], object]) -> None:
        """Call ``fn()`` once when the op is asked to stop, or at once if it already has been."""
        if not callable(fn):
            raise TypeError(f"fn must be callable, not {fn!r}")
        self._listen(Callback(scheduler_of(self._op), fn))

    def _listen(self, listener: Listener) -> None:
        scheduler_of(self._op).lock.call_soon(add_cancel_listener, self._op, listener)

    def async_on_complete(
        self, error: BaseException | None = None, *, result: Any = None, stream: Any = None
    ) -> None:
        """Finish an op that was pushed with ``push_async``. Call this once, from any thread.

        The op fails with `error` if that is given, and otherwise succeeds with `result`. A GPU op
        finishes after the work that has been queued on its own stream and on `stream`.

        Raise `EngineError` if the op has already completed, or was not pushed with ``push_async``.
        """
        raise EngineError(
            "async_on_complete is for ops pushed with push_async; this one finishes by returning"
        )

    def __repr__(self) -> str:
        return f"<OpContext of {self._op.spec.label()}>"


class AsyncOpContext(OpContext):
    """The context of a ``push_async`` op.

    The engine does not keep a reference to it, so it is freed once nobody can complete the op. Its
    finaliser then fails the op.
    """

    def __init__(self, op: OpNode) -> None:
        self._op = op
        # The thread that ends the op takes this lock. Unlike with the engine's lock, a finaliser
        # can always try to take it.
        self._ending = threading.Lock()

    def async_on_complete(
        self, error: BaseException | None = None, *, result: Any = None, stream: Any = None
    ) -> None:
        if stream is not None and not hasattr(stream, "__cuda_stream__"):
            raise TypeError(f"stream must be a CUDA stream, not {stream!r}")
        if stream is not None and self._op.job is None and not self._op.phase.is_done:
            raise ValueError("stream is only for an op that was pushed to a GPU")
        if error is not None and not isinstance(error, BaseException):
            meant = f"{error.__name__}()" if isinstance(error, type) else f"result={error!r}"
            raise TypeError(f"error must be an exception instance; did you mean {meant}?")
        op = self._op
        scheduler: Scheduler = scheduler_of(op)
        if not self._ending.acquire(False):
            raise EngineError(f"op {op.spec.label()} has already completed or failed") from error
        try:
            failure = _prepare_end(op, error, result, stream)
        except BaseException:
            self._ending.release()  # Nothing has changed, so the op can still be completed.
            raise
        try:
            interrupt = scheduler.lock.update(_complete, op, failure)
        except BaseException as internal:
            scheduler.lock.fail(internal)
            raise
        raise_if_any(failure.interrupt if interrupt is None and failure is not None else interrupt)

    def __del__(self) -> None:
        if getattr(self, "_ending", None) is None:  # An error in __init__ has broken the engine.
            return
        try:
            if not self._ending.locked():
                error = EngineError(
                    "async_on_complete was garbage-collected without being called; call it, or use "
                    "push for a function that finishes by returning"
                )
                self.async_on_complete(error)
        except BaseException as internal:
            if not self._ending.locked():
                scheduler_of(self._op).lock.fail(internal)
            raise


def _complete(op: OpNode, failure: Failure | None) -> None:
    scheduler_of(op).complete(op, failure)


def _prepare_end(
    op: OpNode, error: BaseException | None, result: object, stream: object
) -> Failure | None:
    if isinstance(job := op.job, StreamJob):
        job.record_end(op, stream)
    if error is not None:
        return raised(op.spec, error)
    if (outcome := op.outcome) is not None:
        set_result(outcome, result)
    return None


def new_op_context(op: OpNode) -> OpContext:
    op_ctx = OpContext.__new__(OpContext)
    op_ctx._op = op
    return op_ctx


def current_op() -> OpContext:
    """Return the `OpContext` of the op that is running on this thread.

    Raise `EngineError` outside an op or a task.
    """
    thread = this_thread()
    op = thread.op
    if op is None:
        raise EngineError("current_op() works only inside an op or a task")
    op_ctx: OpContext | None = thread.op_context  # type: ignore[assignment]
    return op_ctx if op_ctx is not None and _is_for(op_ctx, op) else new_op_context(op)


def _is_for(op_ctx: OpContext, op: OpNode) -> bool:
    return op_ctx._op is op


use_free_lists(OpContext)
