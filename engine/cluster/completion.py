"""Finishes remote ops, and fetches the arrays that a wait needs in this process.

One thread at a time does this work. A callback may wait for other ops, so the thread starts
another to replace it before it runs any callback.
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
from ..core.node import OpNode, set_result
from ..core.thread_state import this_thread
from ..runtime.interrupts import ThreadSet
from .recovery import load_error
from .remote import FailedOutputs, Outputs, Returned, without_arrays
from .tiles import Tile, Tiles
from .versions import Version, fetch, lost, submit

if TYPE_CHECKING:
    from collections.abc import Callable

    from distributed import Client

    from ..core.scheduler import Scheduler

_POLL_SECONDS = 1.0  # When a client closes, some of its futures never call their callbacks.
_FIRST = 2**62  # This is a Dask priority that puts a task ahead of the program's tasks.


class Completions:
    """Runs the completion thread.

    This object is also the scheduler's `FenceHook`, a `Service`, and that thread's `BlockingHook`.
    """

    def __init__(
        self, scheduler: Scheduler, client: Client, tiles: Tiles, on_finished: Callable[[int], None]
    ) -> None:
        self._scheduler, self._client, self._tiles = scheduler, client, tiles
        self._on_finished = on_finished
        self._arrivals: SimpleQueue[OpNode | None] = SimpleQueue()
        self._watched: dict[OpNode, Any] = {}  # This maps each op in flight to its future.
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
        return False  # The thread is replaced before it runs anything that could wait.

    def mark_unblocked(self) -> None:
        """Do nothing, since `mark_blocked` leaves nothing to undo."""

    def count_cluster_threads(self) -> int:
        try:
            return int(sum(self._client.nthreads().values()))
        except Exception:
            return 0  # If the cluster is lost, the ops will report that.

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
        """Finish `op` once `future` is done. The caller must hold the lock."""
        self._watched[op] = future
        self._scheduler.lock.defer(partial(self._call_back, op, future))

    def _call_back(self, op: OpNode, future: Any) -> None:
        try:
            future.add_done_callback(lambda _: self._arrivals.put(op))
        except Exception:
            self._arrivals.put(op)

    def intercept(self, fence: Fence) -> bool:
        """Take over a fence that may need tiles written back, and return whether it was taken."""
        has_no_arrays = isinstance(fence, TargetFence) and not claims_of_op(fence)
        if self._is_stopped or not self._tiles.listed or has_no_arrays:
            return False
        self._arrivals.put(fence)
        return True

    def _work(self) -> None:
        thread = this_thread()
        thread.blocking_hook = self  # This keeps a callback's push from waiting for room.
        thread.in_callback = True  # Callbacks then stay queued until the loop below ends.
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
        """Finish the op unless `prepare` returns False. If `prepare` raises, the op fails."""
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
        # A tile that is still being written belongs to an op that was pushed after the fence.
        tiles = [tile for tile in self._tiles.overlapping(claims) if tile.version.is_finished]
        for outputs in self._tiles.write_back(tiles).values():
            # Other kinds of fence find a lost tile among the failed arrays.
            if isinstance(outputs, Exception) and isinstance(fence, (BatchFence, GroupFence)):
                raise outputs
        return True

    def _conclude(self, op: OpNode) -> bool:
        """Take the op's result from its finished future, or raise the op's error.

        Return False if the op must first wait for a report, which is its outputs without arrays.
        """
        job: Any = op.job
        future = self._watched[op]
        if future.status in ("error", "cancelled"):
            return self._crash(job, _error_of(future))
        is_held, newest = self._is_held(op), self._scheduler.lock.call(_newest_writes, op)
        tiles = self._own_tiles(job, newest) if is_held else []
        needs_no_value = future.type is Outputs or (future.type is Returned and not is_held)
        if needs_no_value and not (tiles or job.is_timed):
            return True
        if tiles:
            outputs = self._tiles.write_back(tiles)[job.version]
        elif job.builder.written and not job.has_asked_for_report:
            job.has_asked_for_report = True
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
        """Raise `error`, unless the task crashed only because one of its dependencies did.

        Dask fails the successors of a crashed task too, but the engine must skip them instead.
        """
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
    """Return the claims of which `op` is the last writer. The caller must hold the lock."""
    claims = [claim for claim in claims_of_op(op) if claim.mode.writes]
    return [claim for claim in claims if claim.region and claim.region.var.last_writer() is op]


def _error_of(future: Any) -> BaseException:
    try:
        future.result()
    except BaseException as error:
        return lost(error)
    return lost(ConnectionError("the task was cancelled"))


def _on_our_clock(timing: tuple[str, int, int], launched_at: int) -> tuple[str, int, int]:
    """Convert a worker's times. Its clock may be off, so they are kept between launch and now."""
    worker, start, end = timing
    now = time.perf_counter_ns()
    length = min(max(end - start, 0), now - launched_at)
    start = min(max(start + now - time.time_ns(), launched_at), now - length)
    return f"Dask worker {worker}", start, start + length
