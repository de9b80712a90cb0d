"""Makes an engine's lanes, and picks one for each push."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy

from ...ctx.context import Context, DeviceType
from ...ctx.devices import require_gpu
from ...ctx.errors import DeviceError
from ...ctx.resources import Supplies
from ..settings import FnProperty, Settings
from .serial import SerialLane
from .shuffle import ShuffleLane
from .threads import ThreadLane

if TYPE_CHECKING:
    from collections.abc import Callable

    from ..core.scheduler import Scheduler
    from ..core.seams import Lane


class Router:
    def __init__(
        self, scheduler: Scheduler, settings: Settings, on_worker_start: Callable[[], None]
    ) -> None:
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
        self.lanes = list(dict.fromkeys([self.normal, self._prioritized]))
        self._supplies = Supplies(numpy)

    def lane_for(self, ctx: Context, prop: FnProperty) -> Lane:
        if ctx.device_type is DeviceType.GPU:
            require_gpu(ctx)
            raise DeviceError(f"cannot use {ctx}: this version runs ops on the CPU only")
        return self._prioritized if prop is FnProperty.PRIORITIZED else self.normal

    def supplies_for(self, ctx: Context) -> Supplies:
        return self._supplies

    def release_memory(self) -> None:
        self._supplies.clear()
