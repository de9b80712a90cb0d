"""The executor that ``engine.executor()`` returns."""

from __future__ import annotations

import sys
import threading
from concurrent.futures import CancelledError, Executor, Future
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from inspect import iscoroutinefunction
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

from ...ctx.context import HOST
from ...ctx.errors import EngineError
from ..core.thread_state import this_thread
from ..push import SelfPushing
from .future import JobFuture, Submission
from .waiting import BackgroundWaiter

if TYPE_CHECKING:
    from collections.abc import Callable, Iterator

    from ..core.scheduler import Scheduler
    from ..op import Op
    from ..push import Pusher
    from ..settings import Settings

P = ParamSpec("P")
T = TypeVar("T")


class EngineExecutor(Executor):
    """Runs each job as an op that declares nothing."""

    def __init__(self, engine: Pusher, settings: Settings) -> None:
        self._engine = engine
        self._max_workers = settings.workers  # Dask reads this from any executor.
        self._background = BackgroundWaiter() if settings.mode == "shuffle" else None
        self._changed = threading.Condition()  # This guards the next two fields.
        self._unfinished: dict[JobFuture[Any], None] = {}
        self._is_shut_down = False

    def submit(self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        """Run ``fn(*args, **kwargs)`` as an op, and return its future.

        Raise `RuntimeError` after `shutdown`, and `EngineError` if the engine is closed or broken.
        """
        name, engine = _name_of_job(fn), self._engine
        if engine._find_sink is not None and engine._find_sink(engine._scheduler) is not None:
            raise EngineError("a job cannot be captured, since its future holds only one result")
        submission = Submission(partial(fn, *args, **kwargs))
        future: JobFuture[T] = JobFuture(submission, self._background)
        submission.future = future
        try:
            # The lock cannot be held over the push, which may block or run the job.
            with self._changed:
                if self._is_shut_down:
                    raise RuntimeError("cannot schedule new futures after shutdown")
                self._unfinished[future] = None
            with _without_back_pressure(engine._scheduler) if _is_on_loop() else nullcontext():
                op = engine.push(submission.run, name=name, ctx=HOST)
            submission.op, submission.node = op, op._node
            op.add_done_callback(partial(self._finish, submission))
        except BaseException as error:
            submission.forget()
            if not future.cancel() and not future.done():
                future.set_exception(CancelledError(f"submit() raised {type(error).__name__}"))
            self._remove(future)
            raise
        try:
            return future
        finally:
            del future  # A job that ran inside the push has this frame in its traceback.

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Refuse new jobs and, with `wait`, wait for this executor's jobs. The engine stays open.

        With `cancel_futures`, first cancel the jobs that have not started.
        """
        with self._changed:
            self._is_shut_down = True
            futures = list(self._unfinished)
        for future in futures if cancel_futures else ():
            future._cancel()
        if not wait:
            return
        for future in futures:
            with suppress(CancelledError):
                future._wait(None)
        thread = this_thread()
        # The futures' callbacks are waited for too, except where they could need this thread.
        if thread.op is None and not thread.in_callback:
            with self._changed:
                self._changed.wait_for(lambda: not self._unfinished)

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        """As in an engine's block, Ctrl-C cancels the jobs that have not started."""
        try:
            self.shutdown(cancel_futures=isinstance(error, KeyboardInterrupt))
        except KeyboardInterrupt:
            self.shutdown(wait=False, cancel_futures=True)
            raise

    def __repr__(self) -> str:
        state = ", shut down" if self._is_shut_down else ""
        return f"<Executor of {self._engine!r}, {len(self._unfinished)} unfinished job(s){state}>"

    def _finish(self, submission: Submission, op: Op[Any]) -> None:
        future = submission.future
        if future is not None:
            try:
                submission.finish(op)
            finally:
                self._remove(future)

    def _remove(self, future: JobFuture[Any]) -> None:
        with self._changed:
            self._unfinished.pop(future, None)
            if not self._unfinished:
                self._changed.notify_all()


def _name_of_job(fn: object) -> str:
    """Return the name for the job's op, or raise `TypeError` if `fn` cannot be a job."""
    if not callable(fn):
        raise TypeError(f"fn must be callable, not {fn!r}; write submit(f, x), not submit(f(x))")
    while isinstance(fn, partial):
        fn = fn.func
    if isinstance(getattr(fn, "__func__", fn), SelfPushing):
        raise TypeError(f"fn is {fn!r}, which pushes itself: call it, and use its Op's as_future()")
    if iscoroutinefunction(fn):
        raise TypeError("fn is an async function: push it, and use its Op's as_future()")
    name = getattr(fn, "__name__", None)
    return name if type(name) is str else type(fn).__name__


def _is_on_loop() -> bool:
    try:
        sys.modules["asyncio"].get_running_loop()
    except (KeyError, AttributeError, RuntimeError):
        return False
    return True


@contextmanager
def _without_back_pressure(scheduler: Scheduler) -> Iterator[None]:
    """Let this thread's pushes exceed ``max_pending``.

    ``run_in_executor`` cannot await room, and blocking would stop every task of its loop.
    """
    thread, threads = this_thread(), scheduler.nonblocking_threads
    scheduler.lock.read(threads.append, thread)
    try:
        yield
    finally:
        with suppress(ValueError):  # In serial mode, a group inside the job may have removed it.
            scheduler.lock.read(threads.remove, thread)
