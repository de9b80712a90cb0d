"""The handle that a push returns."""

from __future__ import annotations

from concurrent.futures import CancelledError, Future
from functools import partial
from typing import TYPE_CHECKING, Any, Generic, NoReturn, TypeVar

from . import waits
from .awaiting import until
from .cancelling import cancel
from .errors import captured_error
from .future import OpFuture
from .node import State, label
from .outcome import Outcome

if TYPE_CHECKING:
    from collections.abc import Callable, Generator

T_co = TypeVar("T_co", covariant=True)


class Op(Outcome, Generic[T_co]):
    """A pushed op. Its methods mean what they mean on a `concurrent.futures.Future`.

    Any thread may call them.
    """

    __module__ = "depengine"
    __slots__ = ()

    def __init__(self, *args: object, **kwargs: object) -> None:
        raise TypeError("an Op is made by pushing: engine.push(fn)")

    @property
    def name(self) -> str:
        """The name given at the push, by default the function's."""
        return self._node.name

    @property
    def state(self) -> State:
        """One of pending, running, done, failed, skipped and cancelled."""
        return self._node.state

    def done(self) -> bool:
        """Whether the op has finished or was cancelled."""
        return self._node.done

    def result(self, timeout: float | None = None) -> T_co:
        """Wait, then return what the op returned or raise what `exception` returns."""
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
        """Wait, then return the op's error, or the one for which it was skipped, or None."""
        node = self._node
        try:
            if timeout is not None:
                waits.check_timeout(timeout)
            if not node.done:
                self._refuse_if_captured()
                waits.wait_for_op(node, timeout)
            else:
                waits.pass_by(node)
            if node.state == "done":
                return None
            if node.state == "cancelled":
                raise CancelledError(f"op {label(node.name, node.code, node.lasti)} was cancelled")
            if self._error is not None:
                waits.report(node.scheduler, node.failures)
                return self._error.with_traceback(self._traceback)
            if node.kind != "fence":
                return waits.error_of(node)
            # A fence has no error of its own, so it keeps the one that it reported.
            self._error = waits.error_of(node)
            self._traceback = None if self._error is None else self._error.__traceback__
            return self._error
        finally:
            del self  # an op that ran on this thread has this frame in its traceback

    def cancel(self) -> bool:
        """Cancel the op unless it has started. If it is running, set its ``cancel_requested``.

        A running ``async def`` op is then cancelled at its next checkpoint.
        """
        self._refuse_if_captured()
        scheduler = self._node.scheduler
        return bool(scheduler.lock.call_soon(cancel, self._node))

    def add_done_callback(self, fn: Callable[[Op[T_co]], object]) -> None:
        """Call ``fn(op)`` on the thread that finishes the op, or on this one if it is done."""
        if not callable(fn):
            raise TypeError(f"fn must be callable, not {fn!r}")
        self._refuse_if_captured()
        scheduler = self._node.scheduler
        scheduler.lock.call_soon(scheduler.add_callback, self._node, partial(fn, self))

    def as_future(self) -> Future[T_co]:
        """A real `concurrent.futures.Future`. A failure counts as reported once it is set there."""
        return OpFuture(self)

    def __await__(self) -> Generator[Any, None, T_co]:
        self._refuse_if_captured()
        try:
            yield from until(self._node.scheduler, self._node).__await__()
            return self.result()
        finally:
            del self

    def _refuse_if_captured(self) -> None:
        if self._node.is_captured:
            raise captured_error(self._node.name)

    def __bool__(self) -> NoReturn:
        raise TypeError("an Op has no truth value; call result() for what it returned")

    def __array__(self, *args: object, **kwargs: object) -> NoReturn:
        raise TypeError("an Op is not an array; call result() for what it returned")

    if not TYPE_CHECKING:  # which should refuse all of these itself

        def _refuse(self, *args: object) -> NoReturn:
            raise TypeError("an Op is not its value; call result() for what it returned")

        __add__ = __sub__ = __mul__ = __truediv__ = __matmul__ = __pow__ = __neg__ = _refuse
        __radd__ = __rsub__ = __rmul__ = __rtruediv__ = __lt__ = __le__ = __gt__ = __ge__ = _refuse
        __float__ = __int__ = __getitem__ = _refuse

        def __format__(self, spec: str) -> str:
            return self._refuse() if spec else str(self)

    def __reduce__(self) -> NoReturn:
        raise TypeError("an Op cannot be pickled or copied; call result() for what it returned")

    def __repr__(self) -> str:
        node = self._node
        return f"<Op {label(node.name, node.code, node.lasti)}: {node.state}>"
