"""One job of an executor: the function of its op, and the future that gets its outcome."""

from __future__ import annotations

from concurrent.futures import Future
from threading import TIMEOUT_MAX
from time import monotonic
from types import CoroutineType
from typing import TYPE_CHECKING, Any, TypeVar

from ..core.errors import LOGGER, broken_error
from ..core.scheduler import scheduler_of
from ..core.thread_state import this_thread
from ..core.waits import check_timeout, wait_for_op
from ..executors.host import coroutine_error
from ..op import EngineFuture
from ..runtime.futures import replace_wait_events
from .waiting import JobEvent, run_owed_callbacks

if TYPE_CHECKING:
    import threading
    from collections.abc import Callable

    from ..core.node import OpNode
    from ..op import Op
    from .waiting import BackgroundWaiter

T = TypeVar("T")


class Submission:
    """The state that a job's op shares with its future.

    If the job raises, the op stores the error here and succeeds. If the op failed instead, a wait
    for all on another thread could raise the error before the future had taken it.
    """

    def __init__(self, call: Callable[[], Any]) -> None:
        self.call: Callable[[], Any] | None = call
        self.future: JobFuture[Any] | None = None
        self.op: Op[Any] | None = None
        self.node: OpNode | None = None  # In serial mode this is known before the push returns.
        self.has_started = False
        self.value: Any = None
        self.error: BaseException | None = None

    def run(self, op_ctx: object) -> None:
        thread, call = this_thread(), self.call
        self.node, self.has_started = thread.op, True
        if call is None or not self._start():
            return
        try:
            self.value = call()
            if type(self.value) is CoroutineType:
                raise coroutine_error(self.value)
        except BaseException as error:
            if isinstance(error, KeyboardInterrupt) and thread.blocking_hook is None:
                raise  # The job has run on the program's own thread, which Ctrl-C is meant for.
            self.error = error

    def _start(self) -> bool:
        future = self.future  # The frame of `run` must not hold this, as a traceback keeps it.
        return future is not None and future.set_running_or_notify_cancel()

    def choose_event(self, event: threading.Event) -> threading.Event:
        node = self.node
        if node is None:
            return event
        chosen = event if isinstance(event, JobEvent) else JobEvent()
        chosen.add(node)
        return chosen

    def finish(self, op: Op[Any]) -> None:
        """Set the future, once the op is done or its engine is broken."""
        future, node, value, error = self.future, op._node, self.value, self.error
        assert future is not None
        self.forget()
        if not node.phase.is_done:
            cause = scheduler_of(node).lock.error
            assert cause is not None
            error = broken_error(cause)
        elif node.phase.state == "cancelled":
            future._cancel()
        elif node.phase.state != "done":
            error = op.exception()
        is_wanted = self.has_started or future.set_running_or_notify_cancel()
        if not is_wanted or future.cancelled():
            return
        if error is None:
            future.set_result(value)
            return
        if node.phase.state == "done":  # The engine has told the program of any other error.
            future._unseen = node.spec.label(), error
        future.set_exception(error)

    def forget(self) -> None:
        """Drop all references, to avoid a cycle through the traceback of the job's error."""
        self.call = self.future = self.op = self.node = self.value = self.error = None


class JobFuture(EngineFuture[T]):
    """The future of a job. It uses the engine's wait, so that a waiting worker is replaced."""

    def __init__(self, submission: Submission, background: BackgroundWaiter | None) -> None:
        self._unseen: tuple[str, BaseException] | None = None  # Nobody has asked for this error.
        self._is_given_up = False
        super().__init__()
        self._submission, self._background = submission, background
        replace_wait_events(self, submission.choose_event)

    def cancel(self) -> bool:
        # As in asyncio, a caller that cancels does not want an error to be logged. `map` gives up
        # its jobs in this way.
        self._is_given_up = True
        return self._cancel()

    def _cancel(self) -> bool:
        if not super().cancel():
            return False
        if (op := self._submission.op) is not None:
            op.cancel()
        return True

    def add_done_callback(self, fn: Callable[[Future[T]], object]) -> None:
        super().add_done_callback(fn)
        # The caller may now wait for the callback alone, as asyncio does.
        if self._background is not None and (node := self._submission.node) is not None:
            self._background.add(node)

    def exception(self, timeout: float | None = None) -> BaseException | None:
        try:
            error = self._wait(timeout)
            self._unseen = None
            return error
        finally:
            del self  # A job that ran on this thread has this frame in its traceback.

    def _wait(self, timeout: float | None) -> BaseException | None:
        try:
            check_timeout(timeout)
            node = self._submission.node
            if node is not None and not self.done():
                began = monotonic()
                if scheduler_of(node).lock.error is None:
                    wait_for_op(node, timeout)
                run_owed_callbacks()
                # Another thread may run other callbacks before it sets this future.
                if timeout is not None:
                    timeout = min(float(timeout) - (monotonic() - began), TIMEOUT_MAX)
            return super().exception(timeout)
        finally:
            del self

    def __del__(self) -> None:
        if self._unseen is not None and not self._is_given_up:
            label, error = self._unseen
            LOGGER.error("job %s failed, and nobody asked its future", label, exc_info=error)
