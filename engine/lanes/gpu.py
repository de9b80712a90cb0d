"""Runs ops on a GPU's streams, and leaves their order to the device.

Each stream has a thread that calls its ops' functions, and one that watches its events. An op is
*launched* when its function has returned. That lets its GPU successors start, behind its event if
they are on another stream. Everything else waits until it has *finished* on the device.
"""

from __future__ import annotations

import gc
import threading
import time
from typing import TYPE_CHECKING, Any

from ...ctx.errors import DeviceError
from ...ctx.launch import Launch
from ...ctx.resources import Supplies
from ...ctx.stopwatch import Stopwatch
from ...ctx.streams import HIGH_PRIORITY, Track
from ..core.failures import raised
from ..core.lock import ThreadState, this_thread
from ..core.node import OpNode
from ..core.seams import Job, Lane
from ..core.shelter import despite_interrupts
from ..settings import FnProperty
from .threads import ThreadLane
from .watcher import Watcher

if TYPE_CHECKING:
    from collections.abc import Callable

    from ...ctx.devices import Device
    from ...ctx.streams import Mark
    from ..core.failures import Failure
    from ..core.scheduler import Scheduler

CUDA = object()  # the domain of all GPU ops
MOST_LAUNCHED = 32  # per stream, since each holds on to its memory
_MEMORY_PATIENCE_SECONDS = 5.0


class Gpu:
    """What one device's lanes share. With `inline`, each op finishes before the next starts."""

    def __init__(
        self, scheduler: Scheduler, device: Device, compute_streams: int, inline: bool
    ) -> None:
        self.scheduler = scheduler
        self.device = device
        self.inline = inline
        self.supplies = Supplies(device.cupy, device.selected)
        self.fault: str | None = None
        self._short: set[OpNode | None] = set()  # of memory
        compute = [Track(device, f"compute {index}") for index in range(compute_streams)]
        tracks = {
            FnProperty.NORMAL: compute,
            FnProperty.PRIORITIZED: [Track(device, "prioritized", HIGH_PRIORITY)],
            FnProperty.COPY_TO_GPU: [Track(device, "upload")],
            FnProperty.COPY_FROM_GPU: [Track(device, "download")],
        }
        self._lanes = {
            prop: GpuLane([StreamLane(self, track) for track in tracks[prop]]) for prop in tracks
        }
        self.streams = [stream for lane in self._lanes.values() for stream in lane.streams]

    def place(self, op: OpNode, prop: FnProperty) -> GpuJob:
        """On the pusher's thread, without the lock."""
        if self.fault is not None:
            raise DeviceError(self.fault)
        job = op.job = GpuJob(self)
        job.prop = prop
        job.follow_pusher(self)
        if self.inline:
            op.lane = self.scheduler.host_lane
            job.assign(self._lanes[prop].streams[0])
        else:
            op.lane = self._lanes[prop]
            op.domain = CUDA
        return job

    def allocate_when_short(self, allocate: Callable[[], Any]) -> Any:
        """Wait for the memory that a sequential program would have freed. Without the lock."""
        me = this_thread().op
        self._short.add(me)
        try:
            deadline = time.monotonic() + _MEMORY_PATIENCE_SECONDS
            while True:
                is_last_try = time.monotonic() > deadline or not self._others_are_launching()
                for stream in self.streams:
                    stream.watcher.catch_up()
                self.supplies.clear()
                try:
                    return allocate()
                except MemoryError:
                    if is_last_try:
                        break
                time.sleep(0.002)  # nothing signals that a running function has dropped an array
            # For dead cycles, and for what a free-threaded Python leaves to a sleeping thread.
            gc.collect()
            return allocate()
        finally:
            self._short.discard(me)

    def _others_are_launching(self) -> bool:
        for op in self.scheduler.lock.call(self._ops):
            if op.in_function and not op.awaiting and op not in self._short:
                return True
        return False

    def _ops(self) -> list[OpNode]:
        ops = self.scheduler.graph.ops()
        return [op for op in ops if isinstance(op.job, GpuJob) and op.job.gpu is self]

    def explain(self, error: Exception) -> DeviceError:
        if self.device.is_fatal(error):
            self.fault = f"{self.device.ctx} has failed, and needs a new process: {error}"
        explanation = DeviceError(self.fault or f"{self.device.ctx} refused a call: {error}")
        explanation.__cause__ = error
        return explanation

    def fail(self, ops: list[OpNode], error: Exception, thread: ThreadState) -> None:
        """Fail `ops`, and after a fatal error all of this device's. Needs the lock."""
        if self.device.is_fatal(error):
            ops = [op for op in self._ops() if op.is_async or not op.in_function]
        for op in reversed(ops):  # or the newer ones would be skipped
            op.queued = False
            self.scheduler.finish(op, raised(op, self.explain(error)), thread)


class GpuLane(Lane):
    """Deals ready ops to the streams for one kind of work. Every method needs the lock."""

    def __init__(self, streams: list[StreamLane]) -> None:
        self.streams = streams

    def describe(self) -> str:
        return "stream"

    def submit(self, op: OpNode, thread: ThreadState) -> None:
        job = op.job
        assert isinstance(job, GpuJob)
        leaders = [leader.job for leader in op.leaders or () if isinstance(leader.job, GpuJob)]
        job.after = [leader.mark for leader in leaders if leader.mark is not None]
        run = op.bulk_run
        stream = self._choose(leaders) if run is None or run.place is None else run.place
        if run is not None:
            run.place = stream
        job.assign(stream)
        stream.load += 1
        stream.submit(op, thread)

    def _choose(self, leaders: list[GpuJob]) -> StreamLane:
        """An op's first successor stays on its stream, and all else goes to the least busy."""
        for leader in leaders:
            if not leader.continued and leader.stream in self.streams:
                leader.continued = True
                return leader.stream
        best = self.streams[0]
        for stream in self.streams:
            if stream.load < best.load:
                best = stream
        return best

    def promote(self, op: OpNode) -> None:
        op.urgent = True


class StreamLane(ThreadLane):
    """One thread for each stream, since CuPy's library handles and FFT plans are per thread."""

    def __init__(self, gpu: Gpu, track: Track) -> None:
        self.gpu = gpu
        self.track = track
        select = gpu.device.selected.use  # or each thread would open GPU 0 too
        self.watcher = Watcher(f"depengine-watcher {track.name}", select, self._report)
        self.load = 0  # ops assigned and not yet done
        self._launched = 0
        self._starting = threading.Lock()
        super().__init__(gpu.scheduler, 1, f"depengine-launcher {track.name}", select)

    def start_watcher(self) -> None:
        with self._starting:
            self.watcher.start()

    def watch(self, op: OpNode, mark: Mark, thread: ThreadState) -> None:
        """Needs the lock."""
        self.watcher.watch(op, mark)
        self._launched += 1
        if self._launched >= MOST_LAUNCHED:
            self.set_paused(True, thread)

    def _report(self, ops: list[OpNode], error: Exception | None) -> None:
        self.scheduler.lock.call(self._finish, ops, error, this_thread())

    def _finish(self, ops: list[OpNode], error: Exception | None, thread: ThreadState) -> None:
        if error is not None:
            self.gpu.fail(ops, error, thread)
        for op in ops:
            if isinstance(op.job, GpuJob):
                self.scheduler.finish(op, op.job.failure, thread)
        self._launched -= len(ops)
        if self._launched <= MOST_LAUNCHED // 2:
            self.set_paused(False, thread)


class GpuJob(Job):
    stream: StreamLane | None

    def __init__(self, gpu: Gpu) -> None:
        self.gpu = gpu
        self.stream = None
        self.after: list[Mark] = []
        self.mark: Mark | None = None
        self.continued = False  # a successor has taken its stream
        self.failure: Failure | None = None
        self._events: list[object] = []  # of streams that are not the engine's
        self._error: Exception | None = None  # from one of the engine's own CUDA calls
        self._stopwatch: Stopwatch | None = None

    def follow_pusher(self, gpu: Gpu) -> None:
        """Start after what this thread has queued on that device."""
        try:
            event = gpu.device.record_if_busy()
        except RuntimeError as error:
            gpu.scheduler.lock.call_soon(gpu.fail, [], error, this_thread())
            raise gpu.explain(error) from error
        if event is not None:
            self._events.append(event)

    def assign(self, stream: StreamLane) -> None:
        self.stream = stream
        self.launch = despite_interrupts(Launch, stream.track, self.gpu.allocate_when_short)

    def call(
        self, op: OpNode, fn: Callable[..., Any], op_ctx: object, args: tuple[Any, ...]
    ) -> Any:
        launch = self.launch
        assert launch is not None and self.stream is not None
        launch.keep(fn, args, op.targets or ())
        if not self.gpu.inline:
            self.stream.start_watcher()
        try:
            launch.track.follow(self.after)
            for event in self._events:
                launch.track.stream.wait_event(event)
            if self._stopwatch is None:
                value = launch.run(fn, op_ctx, *args)
            else:
                with self._stopwatch.launching(launch.track):
                    value = launch.run(fn, op_ctx, *args)
        except BaseException:
            self.seal(op, None)
            raise
        if not op.is_async:
            self.seal(op, None)
        return value

    def seal(self, op: OpNode, stream: object) -> None:
        assert self.launch is not None
        track = self.launch.track
        try:
            if stream is not None:
                track.stream.wait_event(track.device.record_foreign(stream))
        except Exception as error:
            self.failure = raised(op, self.gpu.explain(error))
        try:
            if self._stopwatch is not None:
                self._stopwatch.stop()
            mark = track.mark()
            if self.gpu.inline:
                mark.record().synchronize()
            elif op.next_in_bulk is None:
                mark.record()
            self.mark = mark
        except Exception as error:
            self._error = error

    def hand_over(self, op: OpNode, failure: Failure | None, thread: ThreadState) -> None:
        scheduler = self.gpu.scheduler
        failure = failure or self.failure
        if self._error is not None:
            self._error.__context__ = None if failure is None else failure.error
            self.gpu.fail([op], self._error, thread)
        elif self.gpu.inline or self.mark is None or self.stream is None:
            scheduler.finish(op, failure, thread)
        else:
            self.failure = failure
            self.in_flight = True
            self.stream.watch(op, self.mark, thread)
            if failure is None:
                scheduler.launch(op, thread)

    def time_work(self, name: str) -> None:
        self._stopwatch = despite_interrupts(Stopwatch, name)

    def timing(self) -> tuple[str, int, int] | None:
        return None if self._stopwatch is None else despite_interrupts(self._stopwatch.read)

    def release(self, thread: ThreadState) -> None:
        if self.launch is not None:
            # A traceback or a RunContext may outlive the op, and must not keep these.
            thread.garbage.append(self.launch.kept)
            self.launch.kept = []
        if self.stream is not None and not self.gpu.inline:
            self.stream.load -= 1
