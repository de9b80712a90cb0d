"""An op as a `concurrent.futures.Future`."""

from __future__ import annotations

from concurrent.futures import Future
from typing import TYPE_CHECKING, TypeVar

from . import waits

if TYPE_CHECKING:
    from .op import Op

T = TypeVar("T")


class OpFuture(Future[T]):
    """It waits through the op, so that a wait inside an op gets a stand-in."""

    def __init__(self, op: Op[T]) -> None:
        super().__init__()
        self._op: Op[T] | None = op
        op.add_done_callback(self._settle)

    def _settle(self, op: Op[T]) -> None:
        if op.state == "cancelled":
            super().cancel()
            self.set_running_or_notify_cancel()
        elif (error := op.exception()) is not None:
            self.set_exception(error)
        else:
            self.set_result(op.result())
        self._op = None

    def cancel(self) -> bool:
        op = self._op
        return (op is None or op.cancel()) and super().cancel()

    def running(self) -> bool:
        op = self._op
        return op is not None and op.state == "running"

    def result(self, timeout: float | None = None) -> T:
        self._wait(timeout)
        return super().result(timeout)

    def exception(self, timeout: float | None = None) -> BaseException | None:
        self._wait(timeout)
        return super().exception(timeout)

    def _wait(self, timeout: float | None) -> None:
        if (op := self._op) is not None:
            waits.check_timeout(timeout)
            waits.wait_for_op(op._node, timeout)
