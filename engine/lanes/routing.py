"""Makes an engine's lanes, and picks one for each push."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy

from ...ctx.context import Context, DeviceType
from ...ctx.devices import Device
from ...ctx.resources import Supplies
from ..settings import FnProperty, Settings
from .gpu import Gpu
from .serial import SerialLane
from .shuffle import ShuffleLane
from .threads import ThreadLane

if TYPE_CHECKING:
    from collections.abc import Callable

    from ..core.node import OpNode
    from ..core.scheduler import Scheduler
    from ..core.seams import Lane


class Router:
    def __init__(
        self, scheduler: Scheduler, settings: Settings, on_worker_start: Callable[[], None]
    ) -> None:
        self._scheduler = scheduler
        self._settings = settings
        self.normal: Lane
        self._prioritized: Lane
        if settings.mode == "serial":
            self.normal = self._prioritized = SerialLane(scheduler)
        elif settings.mode == "shuffle":
            self.normal = self._prioritized = ShuffleLane(scheduler, settings.seed)
        else:
            self.normal = ThreadLane(
                scheduler, settings.workers, "depengine-worker", on_worker_start
            )
            self._prioritized = ThreadLane(scheduler, 1, "depengine-prioritized", on_worker_start)
        scheduler.host_lane = self.normal
        self.remote: Lane | None = None
        self._supplies = Supplies(numpy)
        self._gpus: dict[int, Gpu] = {}
        self._loops: dict[None, Lane] = {}  # at most one

    def lanes(self) -> list[Lane]:
        lanes = list(dict.fromkeys([self.normal, self._prioritized, *self._loops.values()]))
        lanes += [lane for lane in (self.remote, self._scheduler.fence_lane) if lane is not None]
        for gpu in list(self._gpus.values()):
            lanes += [lane for stream in gpu.streams for lane in (stream, stream.watcher)]
        return lanes

    def loop_for(self, op: OpNode) -> Lane:
        if op.group is not None and op.group.loop is not None:
            return op.group.loop
        return self.own_loop()

    def own_loop(self) -> Lane:
        if not self._loops:
            from .trio_loop import OwnLoopLane  # trio is slow to import

            self._loops.setdefault(None, OwnLoopLane(self._scheduler))
        return self._loops[None]

    def place(self, op: OpNode, ctx: Context, prop: FnProperty) -> None:
        """An ``async def`` op has its lane already."""
        if op.lane is not None and ctx.device_type is DeviceType.GPU:
            raise ValueError(
                f"ctx: an async function cannot run on {ctx}, since CuPy's current stream belongs "
                "to the thread; pass ctx='cpu', or use push_async"
            )
        if ctx.device_type is DeviceType.GPU:
            job = self._gpu(ctx).place(op, prop)
            for other in {getattr(claim, "gpu", None) for claim in op.claims or ()}:
                if other is not None and other != ctx.device_id:
                    job.follow_pusher(self._gpu(Context.gpu(other)))
        elif op.lane is None:
            op.lane = self._prioritized if prop is FnProperty.PRIORITIZED else self.normal

    def supplies_for(self, ctx: Context) -> Supplies:
        return self._gpu(ctx).supplies if ctx.device_type is DeviceType.GPU else self._supplies

    def release_memory(self) -> None:
        self._supplies.clear()
        for gpu in self._gpus.values():
            gpu.supplies.clear()

    def after_fork(self) -> object:
        """Returns the parent's GPUs and loop, to keep alive: the child must not close them."""
        for lane in self.lanes():
            lane.after_fork()
        inherited = self._gpus, self._loops
        self._gpus, self._loops = {}, {}
        return inherited

    def _gpu(self, ctx: Context) -> Gpu:
        gpu = self._gpus.get(ctx.device_id)
        if gpu is None:
            settings = self._settings
            inline = settings.mode != "threaded"
            made = Gpu(self._scheduler, Device(ctx), settings.gpu_streams, inline)
            gpu = self._gpus.setdefault(ctx.device_id, made)  # another thread may have been first
        return gpu
