"""Finishes remote ops, and fetches what a wait must find at home.

One thread at a time does this. It passes the job on before it runs callbacks, which may wait.
"""

from __future__ import annotations

import threading
import time
import weakref
from functools import partial
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING, Any

from ..arrays.claims import Claim
from ..core.collector import reveal
from ..core.failures import raised
from ..core.lock import ThreadState, this_thread
from ..core.node import FenceNode, OpNode
from ..core.seams import Lane
from ..core.shelter import run_sheltered
from .remote import Outputs, Returned, Troubled, without_arrays
from .tiles import Tile, Tiles
from .versions import Version, fetch, lost, submit

if TYPE_CHECKING:
    from collections.abc import Callable

    from distributed import Client

    from ..core.scheduler import Scheduler

_POLL_SECONDS = 1.0  # a client that closes leaves some futures without a word
_FIRST = 2**62  # as a priority


class Landing(Lane):
    def __init__(
        self, scheduler: Scheduler, client: Client, tiles: Tiles, on_landing: Callable[[int], None]
    ) -> None:
        self._scheduler, self._client, self._tiles = scheduler, client, tiles
        self._on_landing = on_landing
        self._arrivals: SimpleQueue[OpNode | None] = SimpleQueue()
        self._watched: dict[OpNode, Any] = {}  # each with its future
        self._threads: list[threading.Thread] = []
        self._starting = threading.Lock()
        self._is_stopped = self.is_inherited = False

    def start(self) -> None:
        with self._starting:
            if not self._threads:
                run_sheltered(self._start_thread)

    def _start_thread(self) -> None:
        thread = threading.Thread(target=self._work, name="depengine-landing", daemon=True)
        thread.start()
        self._threads = [*filter(threading.Thread.is_alive, self._threads), thread]

    def count_threads(self) -> int:
        return sum(thread.is_alive() for thread in self._threads)

    def count_cluster_threads(self) -> int:
        try:
            return int(sum(self._client.nthreads().values()))
        except Exception:
            return 0  # the ops report a lost cluster

    def stop(self) -> None:
        self._is_stopped = True
        self._arrivals.put(None)

    def join(self) -> None:
        with self._starting:
            threads = self._threads
        for thread in threads:
            if thread.is_alive() and thread is not threading.current_thread():
                thread.join()

    def after_fork(self) -> None:
        self._is_stopped = self.is_inherited = True
        self._starting = threading.Lock()

    def watch(self, op: OpNode, future: Any, thread: ThreadState) -> None:
        """Needs the lock."""
        self._watched[op] = future
        thread.duties.append(partial(self._call_back, op, future))

    def _call_back(self, op: OpNode, future: Any) -> None:
        try:
            future.add_done_callback(lambda _: self._arrivals.put(op))
        except Exception:
            self._arrivals.put(op)

    def detain(self, fence: FenceNode) -> bool:
        if self._is_stopped or not self._tiles.listed or not (fence.claims or _covers_all(fence)):
            return False
        self._arrivals.put(fence)
        return True

    def _work(self) -> None:
        thread = this_thread()
        thread.worker_of = Lane()  # so a push by a callback does not wait for room
        thread.in_callback = True  # which keeps callbacks queued
        while not (self._is_stopped or thread.callbacks):
            self._land(self._collect())
        if self._is_stopped:
            self._tiles.forget(self._tiles.overlapping(None))
        else:
            with self._starting:
                run_sheltered(self._start_thread)
        thread.in_callback = False
        thread.do_chores()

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

    def _land(self, ops: list[OpNode]) -> None:
        landed = 0
        for op in ops:
            if type(op) is FenceNode:
                self._finish(op, self._fetch_for)
            elif op in self._watched:
                landed += self._finish(op, self._conclude)
        self._on_landing(landed)

    def _finish(self, op: OpNode, prepare: Callable[[Any], bool]) -> bool:
        failure = None
        try:
            if not prepare(op):
                return False
        except BaseException as error:
            failure = raised(op, error)
        job: Any = op.job
        if self._watched.pop(op, None) is not None:
            job.version.is_finished = True
            job.shipment.give_back()
        self._scheduler.lock.call(self._scheduler.finish, op, failure, this_thread())
        return True

    def _fetch_for(self, fence: FenceNode) -> bool:
        if fence.launched_ops and not self._scheduler.lock.call(_look_at, fence)[0]:
            return True
        claims = None if _covers_all(fence) else fence.claims or []
        # What is still being written was pushed after the fence.
        tiles = [tile for tile in self._tiles.overlapping(claims) if tile.version.is_finished]
        for outputs in self._tiles.bring_home(tiles).values():
            # Other fences meet a loss as they do any failure.
            if isinstance(outputs, Exception) and (fence.launched_ops or fence.group is not None):
                raise outputs
        return True

    def _conclude(self, op: OpNode) -> bool:
        """Returns False if it has asked the cluster for more. Raises the op's error."""
        job: Any = op.job
        future = self._watched[op]
        if future.status in ("error", "cancelled"):
            return self._crash(job, _error_of(future))
        is_held, newest = self._scheduler.lock.call(_look_at, op)
        tiles = self._own_tiles(job, newest) if is_held else []
        is_quiet = future.type is Outputs or (future.type is Returned and not is_held)
        if is_quiet and not (tiles or job.is_timed):
            return True
        if tiles:
            outputs = self._tiles.bring_home(tiles)[job.version]
        elif job.shipment.written and not job.has_asked:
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
            job.times = _on_our_clock(outputs.timing, job.launched_at)
        value = outputs.unpack()
        if type(outputs) is Troubled and value is not None:
            if isinstance(value, ValueError):
                job.explain(value)
            raise value
        if op.outcome is not None:
            op.outcome._value = value
        return True

    def _crash(self, job: Any, error: BaseException) -> bool:
        """Dask fails a task's successors with it, but the engine is to skip them."""
        job.version.has_crashed = True
        self._tiles.give_up_on(self._own_tiles(job, job.shipment.written))
        for source in job.shipment.heeded:
            if source.has_crashed or (source.is_dead() and not source.is_finished):
                return True
        raise error

    def _own_tiles(self, job: Any, claims: list[Claim]) -> list[Tile]:
        return [tile for tile in self._tiles.overlapping(claims) if tile.version is job.version]


def _covers_all(fence: FenceNode) -> bool:
    return fence.for_all or fence.group is not None or fence.launched_ops > 0


def _look_at(op: OpNode) -> tuple[bool, list[Claim]]:
    """Whether anyone holds the op, and what it is the last to write. Needs the lock."""
    if op.outcome is not None:
        reveal(op.outcome)
        handle, op.outcome = weakref.ref(op.outcome), None
        op.outcome = handle()
    claims = [claim for claim in op.claims or () if type(claim) is Claim and claim.writes]
    newest = [claim for claim in claims if claim.region and claim.region.var.writer is op]
    return op.outcome is not None, newest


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
