"""Ops are *launched* here when submitted to Dask, and *finished* when their futures are."""

from __future__ import annotations

import time
from functools import partial
from typing import TYPE_CHECKING, Any

from ..arrays.claims import Claim
from ..core.lock import ThreadState, this_thread
from ..core.seams import Job
from ..lanes.threads import ThreadLane
from .landing import Landing
from .sharing import Shared
from .shipping import Shipment, Skipped, can_travel
from .tiles import Tiles
from .versions import Version

if TYPE_CHECKING:
    from collections.abc import Callable

    from distributed import Client

    from ..core.failures import Failure
    from ..core.node import OpNode
    from ..core.scheduler import Scheduler

_LAUNCHERS = 4  # so that one that is fetching data holds up no other task
# What is submitted cannot be cancelled, so only enough is to keep the workers busy.
_LAUNCHED_PER_THREAD, _LEAST_LAUNCHED = 16, 128
_RECOUNT_SECONDS = 5.0


class ClusterLane(ThreadLane):
    def __init__(self, scheduler: Scheduler, client: Client) -> None:
        self.client = client
        self.tiles = Tiles(scheduler, client)
        self.shared = Shared(client)
        self.landing = Landing(scheduler, client, self.tiles, self._landed)
        self._launched = 0
        self._most_launched, self._counted_at = _LEAST_LAUNCHED, -_RECOUNT_SECONDS
        super().__init__(scheduler, _LAUNCHERS, "depengine-cluster", lambda: None)
        scheduler.fence_lane = self.landing

    def adopt(self, op: OpNode) -> None:
        """On the pusher's thread, without the lock."""
        if self.landing.is_inherited or op.fn is None:
            return
        if op.lane is self.scheduler.host_lane and can_travel(op):
            op.lane = op.domain = self
            op.forwards_writes = True
            op.job = RemoteJob(self)
        elif op.claims is not None:
            op.fn = AtHome(op, self.tiles)

    def submit(self, op: OpNode, thread: ThreadState) -> None:
        assert isinstance(op.job, RemoteJob)
        op.job.ready_at = self.scheduler.tally.progress()
        ThreadLane.submit(self, op, thread)

    def count_launch(self, thread: ThreadState) -> None:
        """Needs the lock."""
        self._launched += 1
        if self._launched >= self._most_launched:
            self.set_paused(True, thread)

    def _landed(self, count: int) -> None:
        """On the landing thread, without the lock."""
        is_full = self._launched >= self._most_launched
        if is_full and time.monotonic() > self._counted_at + _RECOUNT_SECONDS:
            self._counted_at = time.monotonic()
            threads = self.landing.count_cluster_threads()
            self._most_launched = max(_LEAST_LAUNCHED, _LAUNCHED_PER_THREAD * threads)
        self.scheduler.lock.call(self._make_room, count)

    def _make_room(self, count: int) -> None:
        self._launched -= count
        if self._launched < self._most_launched:
            self.set_paused(False, this_thread())


class RemoteJob(Job):
    def __init__(self, lane: ClusterLane) -> None:
        self._lane = lane
        self.ready_at = 0
        self.version: Version | None = None
        self.shipment: Shipment | None = None
        self.is_timed = self.has_asked = False
        self.times: tuple[str, int, int] | None = None

    def where(self, op: OpNode) -> str:
        return "the cluster"

    def call(self, op: OpNode, fn: Any, op_ctx: object, args: tuple[Any, ...]) -> None:
        lane = self._lane
        lane.landing.start()
        self.explain = partial(fn.explain, op, args)
        self.launched_at = time.perf_counter_ns()
        self.shipment = Shipment(op, lane.client, lane.tiles, lane.shared, self.ready_at)
        try:
            self.version = self.shipment.submit(fn, args)
        except Skipped:
            pass  # the engine finds the failure once its predecessors have finished
        finally:
            if self.version is None:
                self.shipment.give_back()

    def hand_over(self, op: OpNode, failure: Failure | None, thread: ThreadState) -> None:
        lane = self._lane
        if self.version is None:
            op.failures = lane.scheduler.resolver.input_failures(op)
            lane.scheduler.finish(op, failure, thread)
            return
        self.in_flight = True
        lane.count_launch(thread)
        lane.landing.watch(op, self.version.future, thread)
        lane.scheduler.launch(op, thread)

    def release(self, thread: ThreadState) -> None:
        if self.version is not None:
            self.version.retired_at = self._lane.scheduler.tally.progress()

    def time_work(self, name: str) -> None:
        self.is_timed = True

    def timing(self) -> tuple[str, int, int] | None:
        return self.times


class AtHome:
    """Stands in for the function of an op that stays here, and first fetches its arrays."""

    def __init__(self, op: OpNode, tiles: Tiles) -> None:
        assert op.fn is not None
        self._op, self._tiles = op, tiles
        self._fn: Callable[..., Any] = op.fn
        self.is_task = getattr(op.fn, "is_task", False)

    def __call__(self, op_ctx: object, *args: Any) -> Any:
        op = self._op
        if self._tiles.listed:
            claims = [claim for claim in op.claims or () if type(claim) is Claim]
            self._tiles.bring_home(self._tiles.overlapping(claims))
        if not op.no_skip and (
            lost := op.scheduler.lock.call(op.scheduler.resolver.input_failures, op)
        ):
            raise lost[0].dependency_error()
        return self._fn(op_ctx, *args)
