"""The handle that a push returns."""

from __future__ import annotations

import numbers
import sys
import time
from concurrent.futures import CancelledError, Future
from functools import partial
from typing import TYPE_CHECKING, Any, Generic, NoReturn, TypeVar

from .aio.awaiting import until, until_fence
from .arrays.kinds import has_var
from .core.callbacks import call_when_done
from .core.cancelling import cancel_op, cancel_with_source
from .core.errors import broken_error, captured_error
from .core.lock import raise_if_any
from .core.node import OpNode, Outcome
from .core.phases import State
from .core.reports import error_of, report
from .core.scheduler import scheduler_of
from .core.thread_state import this_thread
from .core.waits import check_timeout, record_wait, wait_for_fence, wait_for_op
from .runtime.cpython import class_defines, require_stack
from .runtime.warn import warn_caller

if TYPE_CHECKING:
    from collections.abc import Callable, Generator

    from .core.fences import Fence

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)


class Op(Outcome, Generic[T_co]):
    """The handle of a pushed op. It can be awaited, and any thread may call its methods.

    The methods mean what they mean on a `concurrent.futures.Future`.
    """

    __module__ = "depengine"
    __slots__ = ()

    def __init__(self, *args: object, **kwargs: object) -> None:
        raise TypeError("an Op is made by pushing: engine.push(fn)")

    @property
    def name(self) -> str:
        """The name given at the push, by default the function's."""
        return self._node.spec.name

    @property
    def state(self) -> State:
        """One of pending, running, done, failed, skipped and cancelled."""
        if _is_stranded(self._node):
            return "failed"
        has_started = self._source is not None and self._source.phase.state in ("running", "done")
        state = self._node.phase.state
        return "running" if state == "pending" and has_started else state

    def done(self) -> bool:
        """Return whether the op has finished or was cancelled."""
        return self._node.phase.is_done or _is_stranded(self._node)

    def result(self, timeout: float | None = None) -> T_co:
        """Wait for the op, and return what its function returned.

        If the op failed or was skipped, raise the error that `exception` returns. Raise
        `concurrent.futures.CancelledError` if the op was cancelled, `TimeoutError` after `timeout`
        seconds, and `DeadlockError` if the wait could never end.
        """
        try:
            error = self.exception(timeout)
            if error is None:
                return self._value  # type: ignore[no-any-return]
            raise error
        finally:
            # The traceback holds this frame, which must not hold the error in turn.
            error = None
            del self

    def exception(self, timeout: float | None = None) -> BaseException | None:
        """Wait for the op, and return its exception, or None if it succeeded.

        For a skipped op, return the exception that caused the skip, or a `DependencyError` if a
        wait has already reported that exception. Raise `concurrent.futures.CancelledError`,
        `TimeoutError` and `DeadlockError` as `result` does.
        """
        node = self._node
        try:
            if timeout is not None:
                check_timeout(timeout)
            if self._changes is not None:
                self._refuse_if_captured()
                changes = self._wait_for_changes(timeout)
                if changes is not None and changes.failures:
                    return error_of(changes)
            if not node.phase.is_done:
                self._refuse_if_captured()
                wait_for_op(node, timeout)
            else:
                record_wait(node)
            if node.phase.state == "done":
                return None
            if node.phase.state == "cancelled":
                raise CancelledError(f"op {node.spec.label()} was cancelled")
            if self._error is not None:
                report(scheduler_of(node), node.failures)
                return BaseException.with_traceback(self._error, self._traceback)
            if node.spec.kind != "fence":
                return error_of(node)
            # A fence has no error of its own, so it keeps the one that it reported.
            self._error = error_of(node)
            self._traceback = None if self._error is None else self._error.__traceback__
            return self._error
        finally:
            del self  # An op that ran on this thread has this frame in its traceback.

    def _wait_for_changes(self, timeout: float | None) -> Fence | None:
        """Wait for the op, and then for the tasks that change its result."""
        start = time.monotonic()
        if not self._node.phase.is_done:
            wait_for_op(self._node, timeout)
        if (fence := self._fence_for_changes()) is not None:
            wait_for_fence(fence, timeout and max(timeout - time.monotonic() + start, 0))
        return fence

    def _fence_for_changes(self) -> Fence | None:
        is_changed = self._changes is not None and self._node.phase.state == "done"
        return self._changes.new_fence(self) if is_changed else None

    def cancel(self) -> bool:
        """Cancel the op unless it has started, and return whether it is cancelled.

        If the op is running, set its ``cancel_requested`` and return False. A running ``async def``
        op is then cancelled at its next checkpoint.
        """
        self._refuse_if_captured()
        require_stack()
        running: list[OpNode] = []
        lock = scheduler_of(self._node).lock
        if self._source is None:
            lock.call_soon(cancel_op, self._node, running)
        else:
            lock.call_soon(cancel_with_source, self._node, self._source, running)
        return not running and self._node.phase.state == "cancelled"

    def add_done_callback(self, fn: Callable[[Op[T_co]], object]) -> None:
        """Call ``fn(op)`` on the thread that finishes the op, or on this thread if the op is done.

        An exception that `fn` raises is logged.
        """
        if not callable(fn):
            raise TypeError(f"fn must be callable, not {fn!r}")
        self._refuse_if_captured()
        _refuse_asyncio_wait(fn)
        require_stack()
        call_when_done(self._node, partial(fn, self))

    def as_future(self) -> Future[T_co]:
        """Return a `concurrent.futures.Future` that gets this op's result or exception.

        A failure counts as reported once it has been set on the future.
        """
        return OpFuture(self)

    def __await__(self) -> Generator[Any, None, T_co]:
        self._refuse_if_captured()
        try:
            yield from until(scheduler_of(self._node), self._node).__await__()
            if (changes := self._fence_for_changes()) is not None:
                yield from until_fence(changes).__await__()
                if changes.failures:
                    raise_if_any(error_of(changes))
                return self._value  # type: ignore[no-any-return]
            return self.result()
        finally:
            del self

    def _refuse_if_captured(self) -> None:
        if self._node.phase.is_captured:
            raise captured_error(self._node.spec.name)

    def __bool__(self) -> NoReturn:
        raise TypeError("an Op has no truth value; call result() for what it returned")

    def __array__(self, *args: object, **kwargs: object) -> NoReturn:
        raise TypeError("an Op is not an array; call result() for what it returned")

    def __eq__(self, other: object) -> Any:
        if not _is_data(other):
            return NotImplemented
        warn_caller("== and != compare the Op itself; call result() to compare what it returned")
        return False

    def __hash__(self) -> int:
        return object.__hash__(self)

    __array_priority__ = 1000  # NumPy then leaves ``array == op`` to `__eq__`.

    if not TYPE_CHECKING:  # Hiding these lets a type checker refuse such uses of an Op.

        def _refuse(self, *args: object) -> NoReturn:
            raise TypeError("an Op is not its value; call result() for what it returned")

        __add__ = __sub__ = __mul__ = __truediv__ = __matmul__ = __pow__ = __neg__ = _refuse
        __radd__ = __rsub__ = __rmul__ = __rtruediv__ = __lt__ = __le__ = __gt__ = __ge__ = _refuse
        __float__ = __int__ = _refuse

        def __getitem__(self, key: object) -> NoReturn:
            raise TypeError(
                "an Op is not its value; call result() for what it returned, or to unpack a call, "
                "make its task with de.task(fn, returns=2)"
            )

        def __format__(self, spec: str) -> str:
            return self._refuse() if spec else str(self)

    def __reduce__(self) -> NoReturn:
        raise TypeError("an Op cannot be pickled or copied; call result() for what it returned")

    def __repr__(self) -> str:
        return f"<Op {self._node.spec.label()}: {self.state}>"


def _is_data(thing: object) -> bool:
    if isinstance(thing, (numbers.Number, str, bytes)):
        return True
    is_array = any(class_defines(type(thing), name) for name in ("__array__", "__dlpack__"))
    return is_array and not (isinstance(thing, Outcome) or has_var(thing))


def _is_stranded(node: OpNode) -> bool:
    """Whether the op will never finish, because its engine is broken."""
    return scheduler_of(node).lock.error is not None and not node.phase.is_done


def _refuse_asyncio_wait(callback: object) -> None:
    """Refuse ``asyncio.wait(op)``, whose callback would touch the loop from another thread."""
    if "asyncio" in sys.modules and getattr(callback, "__module__", None) == "asyncio.tasks":
        raise TypeError(
            "asyncio.wait() takes only tasks and futures; pass asyncio.ensure_future(op)"
        )


class EngineFuture(Future[T]):
    """A future whose `result` waits by calling `exception`, which each subclass overrides."""

    def result(self, timeout: float | None = None) -> T:
        try:
            raise_if_any(self.exception(timeout))  # Future.result overlooks an error that is falsy.
            return super().result()
        finally:
            del self  # The traceback holds this frame, which must not hold the error in turn.


class OpFuture(EngineFuture[T]):
    """The future of an Op. It uses the engine's wait, so that a waiting worker is replaced."""

    def __init__(self, op: Op[T]) -> None:
        super().__init__()
        self._op: Op[T] | None = op
        op.add_done_callback(self._follow_changes)

    def _follow_changes(self, op: Op[T]) -> None:
        scheduler = scheduler_of(op._node)
        if scheduler.lock.error is not None or (fence := op._fence_for_changes()) is None:
            self._copy_outcome(op)
        else:
            scheduler.accept(fence, this_thread())
            call_when_done(fence, partial(self._copy_outcome, op))

    def _copy_outcome(self, op: Op[T]) -> None:
        cause = scheduler_of(op._node).lock.error
        if cause is not None and not (op._node.phase.is_done and op._changes is None):
            self.set_exception(broken_error(cause))
        elif op.state == "cancelled":
            super().cancel()
            self.set_running_or_notify_cancel()
        elif (error := op.exception()) is not None:
            self.set_exception(error)
        else:
            self.set_result(op._value)
        self._op = None

    def cancel(self) -> bool:
        op = self._op
        return (op is None or op.cancel()) and super().cancel()

    def running(self) -> bool:
        op = self._op
        return op is not None and op.state == "running"

    def exception(self, timeout: float | None = None) -> BaseException | None:
        if (op := self._op) is not None and not _is_stranded(op._node):
            check_timeout(timeout)
            op._wait_for_changes(timeout)
            if this_thread().in_callback:  # An op that ran in the wait has deferred its callbacks.
                raise_if_any(this_thread().run_deferred(True))
        return super().exception(timeout)
