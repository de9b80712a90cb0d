"""Makes an engine's executors, and picks one for each push."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy

from ...ctx.context import Context, DeviceType
from ...ctx.cuda.devices import Device
from ...ctx.resources import ResourcePool
from ..arrays.region_set import claims_of_op
from ..core.process import SETUP_LOCK
from ..settings import FnProperty, Settings
from .gpu import Gpu
from .inline import InlineExecutor
from .pool import ThreadPool
from .serial import SerialExecutor
from .shuffle import ShuffleExecutor

if TYPE_CHECKING:
    from collections.abc import Callable

    from ..core.node import OpNode
    from ..core.scheduler import Scheduler
    from .service import Service


class Router:
    def __init__(
        self,
        scheduler: Scheduler,
        settings: Settings,
        on_start: Callable[[], None],
        make_shuffle: Callable[[Scheduler, int], ShuffleExecutor],
    ) -> None:
        self._scheduler = scheduler
        self._gpu_streams = settings.gpu_streams
        self.normal: ThreadPool | InlineExecutor
        self._prioritized: ThreadPool | InlineExecutor
        self._inline: InlineExecutor | None = None
        if settings.mode == "threaded":
            self.normal = ThreadPool(scheduler, settings.workers, "depengine-worker", on_start)
            self._prioritized = ThreadPool(scheduler, 1, "depengine-prioritized", on_start)
        else:
            is_serial = settings.mode == "serial"
            inline = (
                SerialExecutor(scheduler) if is_serial else make_shuffle(scheduler, settings.seed)
            )
            scheduler.inline_runner = self.normal = self._prioritized = self._inline = inline
        self._services: list[Service] = list(dict.fromkeys([self.normal, self._prioritized]))
        self._resource_pool = ResourcePool(numpy)
        self._gpus: dict[int, Gpu] = {}

    def add_services(self, *services: Service) -> None:
        self._services += services

    def services(self) -> list[Service]:
        services = list(self._services)
        for gpu in list(self._gpus.values()):
            for stream in gpu.streams:
                services += (stream, stream.watcher)
        return services

    def place(self, op: OpNode, ctx: Context, prop: FnProperty) -> None:
        """Choose the executor of `op`. An ``async def`` op has one already, and is only checked."""
        if ctx.device_type is not DeviceType.GPU:
            if not op.spec.is_coroutine:
                op.route(self._prioritized if prop is FnProperty.PRIORITIZED else self.normal, None)
            return
        if op.spec.is_coroutine:
            raise ValueError(
                f"ctx: an async function cannot run on {ctx}, since CuPy's current stream belongs "
                "to the thread; pass ctx='cpu', or use push_async"
            )
        job = self._gpu(ctx).place(op, prop)
        for other in {claim.gpu for claim in claims_of_op(op)}:
            if other is not None and other != ctx.device_id:
                job.follow_pusher(self._gpu(Context.gpu(other)))

    def resource_pool(self, ctx: Context) -> ResourcePool:
        is_gpu = ctx.device_type is DeviceType.GPU
        return self._gpu(ctx).resource_pool if is_gpu else self._resource_pool

    def release_memory(self) -> None:
        self._resource_pool.clear()
        for gpu in self._gpus.values():
            gpu.release()

    def after_fork(self) -> object:
        """Reset the services in a child. Return the parent's GPUs, which must never be freed."""
        for service in self.services():
            service.after_fork()
        inherited, self._gpus = self._gpus, {}
        return inherited

    def _gpu(self, ctx: Context) -> Gpu:
        if (gpu := self._gpus.get(ctx.device_id)) is not None:
            return gpu
        with SETUP_LOCK:  # This may import CuPy.
            made = Gpu(self._scheduler, Device(ctx), self._gpu_streams, self._inline)
        return self._gpus.setdefault(ctx.device_id, made)  # Another thread may have been first.
