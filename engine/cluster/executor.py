"""The executor of remote ops.

Its threads submit each op to Dask, at which point the op is *launched*. The op finishes when its
Dask future is done.
"""

from __future__ import annotations

import time
from functools import partial
from typing import TYPE_CHECKING, Any

from ..arrays.region_set import claims_of_op
from ..arrays.regions import Regions, failed_claims
from ..core.interfaces import Job
from ..core.scheduler import scheduler_of
from ..executors.pool import ThreadPool
from .builder import Skipped, TaskBuilder, can_run_remotely
from .completion import Completions
from .sharing import SharedArrays
from .tiles import Tiles
from .versions import Version

if TYPE_CHECKING:
    from collections.abc import Callable

    from distributed import Client

    from ..core.failures import Failure
    from ..core.node import OpNode
    from ..core.scheduler import Scheduler
    from ..core.spec import Call
    from ..executors.routing import Router

_LAUNCHERS = 4  # With several threads, one that is fetching data does not hold up other tasks.
# A launched op cannot be cancelled, so only enough ops are launched to keep the workers busy.
_LAUNCHED_PER_THREAD, _LEAST_LAUNCHED = 16, 128
_RECOUNT_SECONDS = 5.0


class ClusterExecutor(ThreadPool):
    def __init__(
        self, scheduler: Scheduler, regions: Regions, router: Router, client: Client
    ) -> None:
        self.client = client
        self.tiles = Tiles(regions, client)
        self.shared = SharedArrays(client)
        self.completions = Completions(scheduler, client, self.tiles, self._on_finished)
        self._local = router.normal
        self._launched = 0
        self._most_launched, self._counted_at = _LEAST_LAUNCHED, -_RECOUNT_SECONDS
        super().__init__(scheduler, _LAUNCHERS, "depengine-cluster", lambda: None)
        scheduler.fence_hook = self.completions
        router.add_services(self, self.completions)

    def route(self, op: OpNode) -> None:
        """Take an op that can run remotely, or make a local op fetch its arrays before it runs."""
        if self.completions.is_inherited or op.call is None:
            return
        if op.executor is self._local and can_run_remotely(op):
            op.route(self, RemoteJob(self))
        elif op.targets is not None:
            op.set_call(
                FetchThenRun(op, op.call.fn, self.tiles), op.call.args, op.call.context_vars
            )

    def submit(self, op: OpNode) -> None:
        assert isinstance(op.job, RemoteJob)
        op.job.ready_at = self.scheduler.counters.progress()
        ThreadPool.submit(self, op)

    def count_launch(self) -> None:
        """Pause the queue if enough ops are in flight. The caller must hold the lock."""
        self._launched += 1
        if self._launched >= self._most_launched:
            self.set_paused(True)

    def _on_finished(self, count: int) -> None:
        """Make room for `count` more ops. The completion thread calls this without the lock."""
        is_full = self._launched >= self._most_launched
        if is_full and time.monotonic() > self._counted_at + _RECOUNT_SECONDS:
            self._counted_at = time.monotonic()
            threads = self.completions.count_cluster_threads()
            self._most_launched = max(_LEAST_LAUNCHED, _LAUNCHED_PER_THREAD * threads)
        self.scheduler.lock.call(self._make_room, count)

    def _make_room(self, count: int) -> None:
        self._launched -= count
        if self._launched < self._most_launched:
            self.set_paused(False)


class RemoteJob(Job):
    """The state of one op that runs on the cluster."""

    def __init__(self, executor: ClusterExecutor) -> None:
        self._executor = self.domain = executor
        self.forwards_writes = True
        self.ready_at = 0  # This many ops had finished when the op became ready.
        self.version: Version | None = None
        self.builder: TaskBuilder | None = None
        self.has_asked_for_report = False

    def where(self, op: OpNode) -> str:
        return "the cluster"

    def run(self, op: OpNode, call: Call, op_ctx: object) -> None:
        executor, args = self._executor, call.args
        fn: Any = call.fn
        executor.completions.start()
        self.explain = partial(fn.explain, op, args)
        self.launched_at = time.perf_counter_ns()
        self.builder = TaskBuilder(
            op, executor.client, executor.tiles, executor.shared, self.ready_at
        )
        try:
            self.version = self.builder.submit(fn, args)
        except Skipped:
            pass  # The engine finds the failure once the op's predecessors have finished.
        finally:
            if self.version is None:
                self.builder.give_back()

    def hand_over(self, op: OpNode, failure: Failure | None) -> None:
        executor, scheduler = self._executor, self._executor.scheduler
        if self.version is None:
            scheduler.finish_unrun(op, failure)
            return
        executor.count_launch()
        executor.completions.watch(op, self.version.future)
        scheduler.launch(op, True)

    def release(self) -> None:
        if self.version is not None:
            self.version.retired_at = self._executor.scheduler.counters.progress()


class FetchThenRun:
    """Wraps the function of a local op, and writes back the op's tiles before calling it."""

    def __init__(self, op: OpNode, fn: Callable[..., Any], tiles: Tiles) -> None:
        self._op, self._fn, self._tiles = op, fn, tiles

    def __call__(self, op_ctx: object, *args: Any) -> Any:
        op, scheduler = self._op, scheduler_of(self._op)
        if self._tiles.listed:
            self._tiles.write_back(self._tiles.overlapping(list(claims_of_op(op))))
        if not op.spec.no_skip and (lost := scheduler.lock.call(failed_claims, op)):
            raise lost[0].dependency_error()
        return self._fn(op_ctx, *args)
