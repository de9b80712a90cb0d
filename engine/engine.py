"""The `Engine` class, which connects the engine's parts and passes each call on to one of them."""

from __future__ import annotations

import weakref
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any, Self, TypeVar, Unpack, cast, overload

import attrs

from .aio.awaiting import until_room
from .aio.loops import Loops
from .arrays.check import check_arrays_of
from .arrays.regions import Regions
from .core.bulk import Bulk
from .core.cancelling import cancel_pending
from .core.describe import describe_all
from .core.process import SETUP_LOCK, install_hooks, is_too_late_for_workers
from .core.reports import raise_unreported
from .core.scheduler import Scheduler
from .core.thread_state import this_thread
from .executors.blas import BlasCap
from .executors.routing import Router
from .executors.shuffle import ShuffleExecutor
from .futures.executor import EngineExecutor
from .graph import Graph, capturing
from .group import Group
from .lifecycle import Lifecycle
from .push import Pusher
from .runtime.cpython import require_stack
from .settings import Mode, Settings, check_client, integer
from .tasks.clearing import clear_failures
from .tasks.current import CURRENT
from .trace.recording import Tracing, whole_program
from .verify.active import active_session

if TYPE_CHECKING:
    import os
    from collections.abc import Callable, Coroutine, Iterator
    from concurrent.futures import Executor
    from types import TracebackType

    from .op import Op
    from .settings import PushOptions

T = TypeVar("T")


class Engine(Pusher):
    """Runs ops in parallel, with the result of running them in push order.

    If two ops use the same variable or memory, and at least one of them writes it, they run in push
    order. Other ops may overlap. Any thread may call any method. Leaving the engine's ``with``
    block closes the engine.

    Args:
        workers: How many ops run at once. By default ``DEPENGINE_WORKERS``, else the usable CPUs.
        mode: ``"threaded"``, ``"serial"`` or ``"shuffle"``. By default ``DEPENGINE_MODE``, else
            threaded.
        max_pending: A push blocks at this many unfinished ops. With None it never blocks.
        blas_threads: Caps the threads of BLAS and OpenMP libraries until the engine closes.
        gpu_streams: How many compute streams each GPU has.
        seed: Seeds random resources and the order of shuffle mode. By default it is random.
        check: Checksum arrays to find missing declarations. By default ``DEPENGINE_CHECK``.
        cluster: A ``distributed.Client``, on whose workers tasks run. The debugging modes and
            `check` keep tasks in this process.

    Raises:
        TypeError, ValueError: An argument or one of those environment variables is invalid.
    """

    __module__ = "depengine"

    def __init__(
        self,
        workers: int | None = None,
        *,
        mode: Mode | None = None,
        max_pending: int | None = 8192,
        blas_threads: int | None = None,
        gpu_streams: int = 2,
        seed: int | None = None,
        check: bool | None = None,
        cluster: Any = None,
    ) -> None:
        self._settings = settings = Settings(
            workers=workers,
            mode=mode,
            max_pending=max_pending,
            blas_threads=blas_threads,
            gpu_streams=gpu_streams,
            seed=seed,
            check=check,
        )
        if cluster is not None:
            check_client(cluster)
        if (session := active_session()) is not None:
            self._settings = settings = session.override(settings, seed is not None)
        if settings.mode == "threaded" and is_too_late_for_workers():
            self._settings = settings = attrs.evolve(settings, mode="serial")
        recording = whole_program()
        install_hooks()
        scheduler = Scheduler(settings.max_pending, settings.seed)
        scheduler.engine_ref = weakref.ref(self)
        regions, loops = Regions(scheduler), Loops(scheduler)
        blas_cap = BlasCap(settings.blas_threads)
        make_shuffle = ShuffleExecutor if session is None else session.make_shuffle
        router = Router(scheduler, settings, blas_cap.apply_to_this_thread, make_shuffle)
        router.add_services(loops)
        super().__init__(scheduler, regions, router, loops)
        if session is not None:
            self._push_hook = session.recorder.wrap_op
        elif settings.check:
            self._push_hook, self._is_checking = partial(check_arrays_of, regions), True
        elif cluster is not None and settings.mode == "threaded":
            with SETUP_LOCK:  # Dask is optional, and slow to import.
                from .cluster.executor import ClusterExecutor

            self._push_hook = ClusterExecutor(scheduler, regions, router, cluster).route
        self._lifecycle = Lifecycle(scheduler, router, blas_cap)
        if recording is not None:
            recording.watch(scheduler, settings)

    if TYPE_CHECKING:  # A compiled class cannot have overloads.

        @overload
        def push(
            self,
            fn: Callable[..., Coroutine[Any, Any, T]],
            /,
            *args: Any,
            **options: Unpack[PushOptions],
        ) -> Op[T]: ...
        @overload
        def push(
            self, fn: Callable[..., T], /, *args: Any, **options: Unpack[PushOptions]
        ) -> Op[T]: ...
        def push(self, fn: Any, /, *args: Any, **options: Any) -> Any: ...

    def clear_failure(self, *targets: Any) -> None:
        """Clear the failures of these targets, or with no target all failures.

        This does not wait. It takes its place in push order, as a write does.

        A target may be an Op whose result a task changes, and that task's failure is then cleared.
        An Op's own failure is final, so any other Op raises `TypeError`.
        """
        clear_failures(self, targets)

    @contextmanager
    def bulk(self, size: int) -> Iterator[None]:
        """Return a context manager that makes runs of up to `size` of this thread's pushes.

        A worker may take the ops of one run back to back. This is only a hint, and adds no
        dependency.
        """
        thread = this_thread()
        bulk = Bulk(integer(size, "size", 0), thread.op)
        self._bulks.setdefault(thread, []).append(bulk)
        try:
            yield
        finally:
            self._bulks[thread].remove(bulk)  # Tasks on one thread may leave in any order.
            if not self._bulks[thread]:
                del self._bulks[thread]

    def group(self) -> Group:
        """Return a `Group`, whose ``with`` block owns the ops pushed in it and those they push.

        Leaving the block waits for only those ops, and raises their failures. If the block's body
        raises or is cancelled, the ops are cancelled. Under trio, ``async with`` runs the group's
        ``async def`` ops on the caller's loop.
        """
        self._has_groups = True
        return Group(self._scheduler, self._loops)

    def executor(self) -> Executor:
        """Return a new `concurrent.futures.Executor` whose jobs are ops that declare nothing.

        Shutting the executor down waits for its own jobs, and leaves the engine open.
        """
        return EngineExecutor(self, self._settings)

    async def capacity(self) -> None:
        """Wait until fewer than ``max_pending`` ops are unfinished."""
        await until_room(self._scheduler)

    def capture(self) -> AbstractContextManager[Graph]:
        """Return a context manager that records this thread's pushes as a `Graph`.

        None of the recorded ops runs until the graph is launched. Entering the block raises
        `EngineError` inside a task, or inside another capture of this engine.
        """
        return capturing(self, self._settings)

    def trace(self, path: str | os.PathLike[str]) -> Tracing:
        """Return a context manager that traces the ops pushed in it, and those that they push.

        Leaving the block waits for those ops and writes the trace to `path`. The file is compressed
        if its name ends in ``.gz``. In async code, use ``async with``. A notebook shows the block's
        ``as`` value as the report.
        """
        return Tracing(self._scheduler, self._settings, path)

    @contextmanager
    def activate(self) -> Iterator[Engine]:
        """Make this the current engine inside a ``with`` block, which does not close it."""
        CURRENT.enter(self)
        try:
            yield self
        finally:
            CURRENT.leave(self)

    def seed(self, n: int) -> None:
        """Reseed the random resources of later pushes with `n`, which must not be negative."""
        self._refuse_in_capture("seed()")
        self._scheduler.lock.call_soon(self._scheduler.reseed, integer(n, "n", 0))

    def cancel_pending(self) -> None:
        """Cancel every op that has not started, except ``no_skip`` ops and deletes."""
        require_stack()
        self._scheduler.lock.call_soon(cancel_pending, self._scheduler)

    def describe(self) -> str:
        """Return a text that lists each unfinished op, its push site and what it is waiting for."""
        return self._scheduler.lock.read(describe_all, self._scheduler)

    def stats(self) -> dict[str, int]:
        """Return a dict of counts.

        ``pushed`` counts all ops, and ``pending``, ``running``, ``done``, ``failed``, ``skipped``
        and ``cancelled`` count the ops in each state. ``unreported`` counts the failures that no
        wait has reported, and ``threads`` counts the engine's threads.
        """
        return self._scheduler.lock.read(self._count)

    def _count(self) -> dict[str, int]:
        threads = sum(service.count_threads() for service in self._router.services())
        unreported = len(self._scheduler.unreported.failures)
        return {**self._scheduler.counters.by_state(), "unreported": unreported, "threads": threads}

    @property
    def closed(self) -> bool:
        """Whether the engine has closed, and therefore refuses pushes."""
        return self._scheduler.closed

    def close(self, cancel: bool = False) -> None:
        """Wait for all ops, end the engine's threads, and raise any unreported failure.

        With `cancel`, first cancel the ops that have not started. Inside an op of this engine,
        raise `DeadlockError`.
        """
        self._lifecycle.close(cancel)
        raise_unreported(self._scheduler)

    def __enter__(self) -> Self:
        CURRENT.enter(self)
        return self

    def __exit__(
        self,
        error_type: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        CURRENT.leave(self)
        self._lifecycle.leave_block(error)

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        CURRENT.leave(self)
        await self._lifecycle.leave_async_block(error)

    def __del__(self) -> None:
        if hasattr(self, "_lifecycle"):  # Otherwise __init__ refused its arguments.
            self._lifecycle.abandon()

    def __repr__(self) -> str:
        settings = self._settings
        detail = {
            "threaded": f", {settings.workers} worker(s)",
            "serial": "",
            "shuffle": f", seed {settings.seed}",
        }[settings.mode]
        scheduler = self._scheduler
        state = "closed" if scheduler.closed else f"{scheduler.counters.unfinished} unfinished"
        if scheduler.lock.error is not None:
            state = "broken"
        return f"<Engine {settings.mode}{detail}, {state}>"


def current_engine() -> Engine:
    """Return the engine that tasks go to.

    Inside an op, that is the op's engine. Otherwise it is the engine of the innermost ``with``
    block, or else the default engine, which is made on first use.
    """
    return cast(Engine, CURRENT.get())


def set_default_engine(engine: Engine) -> None:
    """Make `engine` the current engine outside any op or ``with`` block.

    The previous default engine still finishes its ops. Raise `TypeError` if `engine` is not an
    `Engine`.
    """
    if not isinstance(engine, Engine):
        raise TypeError(f"engine must be an Engine, not {engine!r}")
    CURRENT.set_default(engine)


CURRENT.make_default = Engine
