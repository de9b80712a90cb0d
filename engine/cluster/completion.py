"""Finishes remote ops, and fetches what a wait must find in this process.

One thread at a time does this. It passes the job on before it runs callbacks, which may wait.
"""

from __future__ import annotations

import threading
import time
import weakref
from contextlib import suppress
from functools import partial
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING, Any

from ..arrays.claims import Claim
from ..arrays.region_set import claims_of_op
from ..core.failures import raised
from ..core.fences import BatchFence, Fence, TargetFence
from ..core.groups import GroupFence
from ..core.lock import this_thread
from ..core.node import OpNode, set_result
from ..runtime.interrupts import ThreadSet
from .recovery import load_error
from .remote import FailedOutputs, Outputs, Returned, without_arrays
from .tiles import Tile, Tiles
from .versions import Version, fetch, lost, submit

if TYPE_CHECKING:
    from collections.abc import Callable

    from distributed import Client

    from ..core.scheduler import Scheduler

_POLL_SECONDS = 1.0  # A client that closes leaves some futures without a word.
_FIRST = 2**62  # This priority goes before any other.


class Completions:
    """It is the scheduler's `FenceHook`, a `Service`, and its threads' `BlockingHook`."""

    def __init__(
        self, scheduler: Scheduler, client: Client, tiles: Tiles, on_finished: Callable[[int], None]
    ) -> None:
        self._scheduler, self._client, self._tiles = scheduler, client, tiles
        self._on_finished = on_finished
        self._arrivals: SimpleQueue[OpNode | None] = SimpleQueue()
        self._watched: dict[OpNode, Any] = {}  # Each op has its future here.
        self._threads = ThreadSet("depengine-completion")
        self._starting = threading.Lock()
        self._is_started = self._is_stopped = self.is_inherited = False

    def start(self) -> None:
        with self._starting:
            if not self._is_started:
                self._threads.start(self._scheduler.lock.guard, self._work)
                self._is_started = True

    def count_threads(self) -> int:
        return self._threads.count()

    def mark_blocked(self) -> bool:
        return False  # The thread has passed its job on before it runs anything that could wait.

    def mark_unblocked(self) -> None:
        """Nothing was done about the wait."""

    def count_cluster_threads(self) -> int:
        try:
            return int(sum(self._client.nthreads().values()))
        except Exception:
            return 0  # The ops report a lost cluster.

    def stop(self) -> None:
        self._is_stopped = True
        self._arrivals.put(None)

    def join(self) -> None:
        with self._starting:  # A thread may be starting its successor.
            pass
        self._threads.join()

    def after_fork(self) -> None:
        self._is_stopped = self.is_inherited = True
        self._starting = threading.Lock()

    def watch(self, op: OpNode, future: Any) -> None:
        """This needs the lock."""
        self._watched[op] = future
        self._scheduler.lock.defer(partial(self._call_back, op, future))

    def _call_back(self, op: OpNode, future: Any) -> None:
        try:
            future.add_done_callback(lambda _: self._arrivals.put(op))
        except Exception:
            self._arrivals.put(op)

    def intercept(self, fence: Fence) -> bool:
        has_no_arrays = isinstance(fence, TargetFence) and not claims_of_op(fence)
        if self._is_stopped or not self._tiles.listed or has_no_arrays:
            return False
        self._arrivals.put(fence)
        return True

    def _work(self) -> None:
        thread = this_thread()
        thread.blocking_hook = self  # So a push by a callback does not wait for room.
        thread.in_callback = True  # This keeps callbacks queued.
        while not (self._is_stopped or thread.callbacks):
            self._finish_all(self._collect())
        if self._is_stopped:
            self._tiles.forget(self._tiles.overlapping(None))
        else:
            with self._starting:
                self._threads.start(self._scheduler.lock.guard, self._work)
        thread.in_callback = False
        thread.run_deferred(True)

    def _collect(self) -> list[OpNode]:
        arrivals = []
        try:
            arrivals.append(self._arrivals.get(timeout=_POLL_SECONDS if self._watched else None))
            while True:
                arrivals.append(self._arrivals.get_nowait())
        except Empty:
            pass
        if self._client.status != "running":
            arrivals += list(self._watched)
        return [op for op in dict.fromkeys(arrivals) if op is not None]

    def _finish_all(self, ops: list[OpNode]) -> None:
        finished = 0
        for op in ops:
            if isinstance(op, Fence):
                self._finish(op, self._fetch_for)
            elif op in self._watched:
                finished += self._finish(op, self._conclude)
        self._on_finished(finished)

    def _finish(self, op: OpNode, prepare: Callable[[Any], bool]) -> bool:
        failure = None
        try:
            if not prepare(op):
                return False
        except BaseException as error:
            failure = raised(op.spec, error)
        job: Any = op.job
        if self._watched.pop(op, None) is not None:
            job.version.is_finished = True
            job.builder.give_back()
        self._scheduler.lock.call(self._scheduler.finish, op, failure)
        return True

    def _fetch_for(self, fence: Fence) -> bool:
        if isinstance(fence, BatchFence) and not self._is_held(fence):
            return True
        claims = list(claims_of_op(fence)) if isinstance(fence, TargetFence) else None
        # What is still being written was pushed after the fence.
        tiles = [tile for tile in self._tiles.overlapping(claims) if tile.version.is_finished]
        for outputs in self._tiles.write_back(tiles).values():
            # Other fences meet a loss as they do any failure.
            if isinstance(outputs, Exception) and isinstance(fence, (BatchFence, GroupFence)):
                raise outputs
        return True

    def _conclude(self, op: OpNode) -> bool:
        """Return False after asking the cluster for more. Raise the op's error."""
        job: Any = op.job
        future = self._watched[op]
        if future.status in ("error", "cancelled"):
            return self._crash(job, _error_of(future))
        is_held, newest = self._is_held(op), self._scheduler.lock.call(_newest_writes, op)
        tiles = self._own_tiles(job, newest) if is_held else []
        is_quiet = future.type is Outputs or (future.type is Returned and not is_held)
        if is_quiet and not (tiles or job.is_timed):
            return True
        if tiles:
            outputs = self._tiles.write_back(tiles)[job.version]
        elif job.builder.written and not job.has_asked:
            job.has_asked = True
            report = submit(self._client, "report", without_arrays, future, priority=_FIRST)
            self._watched[op] = report
            self._call_back(op, report)
            return False
        else:
            (outputs,) = fetch(self._client, [Version(future, 0, 0)]).values()
        if not isinstance(outputs, Outputs):
            return self._crash(job, outputs)
        if job.is_timed and outputs.timing is not None:
            job.timing = _on_our_clock(outputs.timing, job.launched_at)
        value = None
        if type(outputs) is not FailedOutputs:
            value = outputs.unpack()
        elif (error := load_error(self._client, outputs)) is not None:
            if isinstance(error, Exception):
                with suppress(Exception):  # A frozen exception takes no notes.
                    job.explain(error)
            raise error
        if op.outcome is not None:
            set_result(op.outcome, value)
        return True

    def _crash(self, job: Any, error: BaseException) -> bool:
        """Dask fails a task's successors with it, but the engine is to skip them."""
        job.version.has_crashed = True
        self._tiles.give_up_on(self._own_tiles(job, job.builder.written))
        for source in job.builder.dependencies:
            if source.has_crashed or (source.is_dead() and not source.is_finished):
                return True
        raise error

    def _own_tiles(self, job: Any, claims: list[Claim]) -> list[Tile]:
        return [tile for tile in self._tiles.overlapping(claims) if tile.version is job.version]

    def _is_held(self, op: OpNode) -> bool:
        """Whether the program holds the op's handle. If it does not, the handle is freed here."""
        scheduler = self._scheduler
        handle = scheduler.lock.call(scheduler.swap_outcome, op, None)
        if handle is not None:
            reference, handle = weakref.ref(handle), None
            handle = reference()
            scheduler.lock.call(scheduler.swap_outcome, op, handle)
        return handle is not None


def _newest_writes(op: OpNode) -> list[Claim]:
    """The claims that `op` is the last to write. This needs the lock."""
    claims = [claim for claim in claims_of_op(op) if claim.mode.writes]
    return [claim for claim in claims if claim.region and claim.region.var.last_writer() is op]


def _error_of(future: Any) -> BaseException:
    try:
        future.result()
    except BaseException as error:
        return lost(error)
    return lost(ConnectionError("the task was cancelled"))


def _on_our_clock(timing: tuple[str, int, int], launched_at: int) -> tuple[str, int, int]:
    """The worker's clock may be off, but the task ran between its launch and now."""
    worker, start, end = timing
    now = time.perf_counter_ns()
    length = min(max(end - start, 0), now - launched_at)
    start = min(max(start + now - time.time_ns(), launched_at), now - length)
    return f"Dask worker {worker}", start, start + length
