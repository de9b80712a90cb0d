"""Runs ops on a GPU's streams, and leaves their order to the device.

Each stream has a thread that calls its ops' functions, and one that watches its events. An op is
*launched* when its function has returned. That lets its GPU successors start, behind its event if
they are on another stream. Everything else waits until it has *finished* on the device.
"""

from __future__ import annotations

import gc
import time
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

from ...ctx.cuda.allocator import GpuCall
from ...ctx.cuda.capture import relaxed_capture_mode
from ...ctx.cuda.streams import HIGH_PRIORITY, StreamPair
from ...ctx.cuda.timing import GpuTimer
from ...ctx.errors import DeviceError, EngineError
from ...ctx.resources import ResourcePool
from ..core.failures import Failure, raised
from ..core.interfaces import Executor
from ..core.node import OpNode
from ..core.scheduler import Scheduler
from ..core.spec import Call
from ..core.thread_state import this_thread
from ..settings import FnProperty
from .host import keep_result
from .op_context import StreamJob
from .pool import ThreadPool
from .watcher import Watcher

if TYPE_CHECKING:
    from collections.abc import Callable

    from ...ctx.cuda.devices import Device
    from ...ctx.cuda.streams import LazyEvent

CUDA = object()  # All GPU ops share this domain.
MOST_LAUNCHED = 32  # Each stream has this many in flight at most, since each keeps its memory.
_MEMORY_PATIENCE_SECONDS = 5.0
_MEMORY_ADVICE = (
    "CuPy's pool caches memory for each stream, and cannot free a block that is partly in use. If "
    "the program fits without the engine, try Engine(gpu_streams=1) or cupy.cuda.MemoryAsyncPool"
)


class Gpu:
    """The state that one device's streams share.

    In the serial and shuffle modes, `inline` is the executor, and it runs one op at a time.
    """

    def __init__(
        self, scheduler: Scheduler, device: Device, compute_streams: int, inline: Executor | None
    ) -> None:
        self.scheduler = scheduler
        self.device = device
        self.inline = inline
        self.resource_pool = ResourcePool(device.cupy, device.selected)
        self.fault: str | None = None
        self._awaiting_memory: set[OpNode | None] = set()
        # These ops have started, and have not yet been handed over.
        self.started: dict[GpuJob, OpNode] = {}
        compute = [
            StreamPair.borrow(device, f"compute {index}") for index in range(compute_streams)
        ]
        pairs = {
            FnProperty.NORMAL: compute,
            FnProperty.PRIORITIZED: [StreamPair.borrow(device, "prioritized", HIGH_PRIORITY)],
            FnProperty.COPY_TO_GPU: [StreamPair.borrow(device, "upload")],
            FnProperty.COPY_FROM_GPU: [StreamPair.borrow(device, "download")],
        }
        self._executors = {
            prop: GpuExecutor([StreamPool(self, pair) for pair in pairs[prop]]) for prop in pairs
        }
        self.streams = [pool for executor in self._executors.values() for pool in executor.streams]
        self._pairs = [stream.pair for stream in self.streams]

    def release(self) -> None:
        """Free the scratch memory and give back the streams, since the engine has closed."""
        self.resource_pool.clear()
        while self._pairs and self.fault is None and self.scheduler.lock.error is None:
            self._pairs.pop().retire()

    def place(self, op: OpNode, prop: FnProperty) -> GpuJob:
        """Give `op` its job and executor. The pusher calls this, without the lock."""
        if self.fault is not None:
            raise DeviceError(self.fault)
        job, executor = GpuJob(self, prop), self._executors[prop]
        job.follow_pusher(self)
        if self.inline is None:
            job.domain = CUDA
        else:
            job.stream = executor.streams[0]
        op.route(self.inline or executor, job)
        return job

    def allocate_when_short(self, allocate: Callable[[], Any]) -> Any:
        """Retry an allocation while earlier ops finish and free memory. Call this without the lock.

        A sequential program would already have freed that memory.
        """
        me = this_thread().op
        # A step that is being compiled occupies no stream, so every assigned op can still finish.
        is_on_stream = me in self.started.copy().values()
        may_be_freed = self._others_are_launching if is_on_stream else self._has_assigned_ops
        self._awaiting_memory.add(me)
        try:
            deadline = time.monotonic() + _MEMORY_PATIENCE_SECONDS
            pause = 0.002
            while True:
                is_last_try = time.monotonic() > deadline or not may_be_freed()
                for stream in self.streams:
                    stream.watcher.catch_up()
                self.resource_pool.clear()
                try:
                    return allocate()
                except (MemoryError, RuntimeError) as error:
                    if not self.device.is_out_of_memory(error):
                        raise
                    if is_last_try:
                        break
                time.sleep(pause)  # Nothing signals that a running function has dropped an array.
                pause = min(2 * pause, 0.1)  # Each try that fails runs the garbage collector.
            # A collection frees dead cycles. On free-threaded Python it also frees objects that
            # were left for a sleeping thread to free. That can make more garbage, so there is a
            # second pass.
            gc.collect()
            gc.collect()
            try:
                return allocate()
            except MemoryError as error:
                error.add_note(_MEMORY_ADVICE)
                raise
        finally:
            self._awaiting_memory.discard(me)

    def _others_are_launching(self) -> bool:
        for op in self.started.copy().values():
            if op.phase.is_in_function and not op.awaited() and op not in self._awaiting_memory:
                return True
        return False

    def _has_assigned_ops(self) -> bool:
        return any(stream.load for stream in self.streams)

    def _ops(self) -> list[OpNode]:
        ops = self.scheduler.graph.ops()
        return [op for op in ops if isinstance(op.job, GpuJob) and op.job.gpu is self]

    def diagnose(self, error: Exception) -> Diagnosis:
        """Classify the error of one of the engine's own CUDA calls. Call this without the lock."""
        is_fatal = self.device.is_fatal(error)
        if is_fatal:
            self.fault = f"{self.device.ctx} has failed, and needs a new process: {error}"
        message = self.fault or f"{self.device.ctx} refused a call: {error}"
        return Diagnosis(message, error, is_fatal)

    def fail(self, ops: list[OpNode], diagnosis: Diagnosis) -> None:
        """Fail `ops`, or after a fatal error all the ops of this device. This needs the lock."""
        self.scheduler.lock.drop(diagnosis)
        if diagnosis.is_fatal:
            ops = [
                op
                for op in self._ops()
                if op in ops or op.spec.needs_completion or not op.phase.is_in_function
            ]
        for op in reversed(ops):  # In the other order, the newer ones would be skipped.
            self.scheduler.finish(op, raised(op.spec, diagnosis.error()))


class Diagnosis:
    def __init__(self, message: str, cause: Exception, is_fatal: bool) -> None:
        self.message, self.cause, self.is_fatal = message, cause, is_fatal

    def error(self) -> DeviceError:
        error = DeviceError(self.message)
        error.__cause__ = self.cause
        return error


class GpuExecutor(Executor):
    """Distributes ready ops among the streams for one `FnProperty`."""

    def __init__(self, streams: list[StreamPool]) -> None:
        self.streams = streams

    def describe(self) -> str:
        return "stream"

    def submit(self, op: OpNode) -> None:
        job = op.job
        assert isinstance(job, GpuJob)
        leaders = [leader.job for leader in job.leaders or () if isinstance(leader.job, GpuJob)]
        job.after = [leader.end for leader in leaders if leader.end is not None]
        job.foreign_events += [one.foreign_end for one in leaders if one.foreign_end is not None]
        run: list[Any] = [] if op.bulk is None else op.bulk.run
        if not run:
            run.append(self._choose(leaders))
        stream = job.stream = run[0]
        stream.load += 1
        stream.submit(op)

    def _choose(self, leaders: list[GpuJob]) -> StreamPool:
        """Keep an op's first successor on its stream. Send other ops to the least busy stream."""
        for leader in leaders:
            if not leader.is_continued and leader.stream in self.streams:
                leader.is_continued = True
                return leader.stream
        best = self.streams[0]
        for stream in self.streams:
            if stream.load < best.load:
                best = stream
        return best


class StreamPool(ThreadPool):
    """Calls the functions of one stream's ops.

    The pool has one thread, because CuPy's library handles and FFT plans are per thread.
    """

    def __init__(self, gpu: Gpu, pair: StreamPair) -> None:
        self.gpu = gpu
        self.pair = pair
        select = gpu.device.adopt_thread
        name = f"depengine-watcher {pair.name}"
        self.watcher = Watcher(gpu.scheduler.lock, name, select, self._report)
        self.load = 0  # This many ops are assigned and not yet done.
        self._launched = 0
        super().__init__(gpu.scheduler, 1, f"depengine-launcher {pair.name}", select)

    def watch(self, op: OpNode, end: LazyEvent) -> None:
        """This needs the lock."""
        self.watcher.watch(op, end)
        self._launched += 1
        if self._launched >= MOST_LAUNCHED:
            self.set_paused(True)

    def _report(self, ops: list[OpNode], error: Exception | None) -> None:
        for op in ops:
            if isinstance(job := op.job, GpuJob):
                try:
                    job.wait_for_rest()
                except Exception as found:
                    error = error or found
        diagnosis = None if error is None else self.gpu.diagnose(error)
        self.scheduler.lock.update(self._finish, ops, diagnosis)

    def _finish(self, ops: list[OpNode], diagnosis: Diagnosis | None) -> None:
        if diagnosis is not None:
            self.gpu.fail(ops, diagnosis)
        for op in ops:
            if isinstance(op.job, GpuJob):
                self.scheduler.finish(op, op.job.failure)
        self._launched -= len(ops)
        if self._launched <= MOST_LAUNCHED // 2:
            self.set_paused(False)


class GpuJob(StreamJob):
    def __init__(self, gpu: Gpu, prop: FnProperty) -> None:
        self.gpu, self.prop = gpu, prop
        self.stream: StreamPool | None = None
        self.after: list[LazyEvent] = []
        self.end: LazyEvent | None = None
        self.is_continued = False  # A successor has taken its stream.
        self.failure: Failure | None = None
        self.foreign_events: list[object] = []  # These are on streams that are not the engine's.
        # A push_async op also waits for this event before it finishes.
        self.foreign_end: Any = None
        self._diagnosis: Diagnosis | None = None
        self._timer: GpuTimer | None = None

    def follow_pusher(self, gpu: Gpu) -> None:
        """Make the op start after the work that this thread has queued on `gpu`."""
        try:
            event = gpu.device.record_if_busy()
        except RuntimeError as error:
            diagnosis = gpu.diagnose(error)
            gpu.scheduler.lock.call_soon(gpu.fail, [], diagnosis)
            raise diagnosis.error() from error
        if event is not None:
            self.foreign_events.append(event)

    def run(self, op: OpNode, call: Call, op_ctx: object) -> None:
        assert self.stream is not None
        self.gpu.started[self] = op
        if self.gpu.inline is None:
            self.stream.watcher.start()
            value = self._run_on(self.stream.pair, op, call, op_ctx)
        else:
            with relaxed_capture_mode():  # The engine's own threads are always in this mode.
                value = self._run_on(self.stream.pair, op, call, op_ctx)
        keep_result(op, value)

    def _run_on(self, preferred: StreamPair, op: OpNode, call: Call, op_ctx: object) -> object:
        pair = preferred.acquire(self)
        try:
            gpu_call = self.gpu_call = GpuCall(pair, self.gpu.allocate_when_short)
            gpu_call.keep(call.fn, call.args, op.kept or ())
            pair.run_deferred(True)
            pair.follow(self.after)
            for event in self.foreign_events:
                pair.stream.wait_event(event)
            self.after, self.foreign_events = [], []
            if self.is_timed:
                self._timer = GpuTimer(op.spec.name)
                value = _run_timed(self._timer, gpu_call, call, op_ctx)
            else:
                value = gpu_call.run(call.fn, op_ctx, *call.args)
            if not op.spec.needs_completion:
                if pair.has_noted_capture() and pair.abandon_captures():
                    raise EngineError("the op returned without ending its stream capture")
                self._end(op, pair, True)
            return value
        except BaseException:
            with suppress(RuntimeError):  # If the device has failed, `_end` finds that too.
                pair.abandon_captures()
            self._end(op, pair, False)
            raise
        finally:
            pair.release(self)

    def record_end(self, op: OpNode, stream: object) -> None:
        """Record the end of a ``push_async`` op, from any thread.

        Another op may be using the op's streams by now.
        """
        assert self.gpu_call is not None
        pair = self.gpu_call.pair
        with relaxed_capture_mode():
            try:
                if stream is not None:
                    self.foreign_end = pair.device.record_foreign(stream)
                    # That stream may be using memory that goes back to this pair.
                    pair.when_free(partial(pair.wait_on_both, self.foreign_end))
            except Exception as error:
                self.failure = raised(op.spec, self.gpu.diagnose(error).error())
            self._end(op, pair, False)

    def _end(self, op: OpNode, pair: StreamPair, is_user: bool) -> None:
        try:
            if self._timer is not None:
                self._timer.stop()
            end = pair.lazy_event()
            if self.gpu.inline is not None or op.bulk is None or op.bulk.next is None:
                if is_user and pair.is_private():
                    end.record_as_user()
                else:
                    end.try_record()
            if self.gpu.inline is not None:
                end.record().synchronize()
                self.wait_for_rest()
            self.end = end
        except Exception as error:
            pair.is_suspect = True
            self._diagnosis = self.gpu.diagnose(error)

    def wait_for_rest(self) -> None:
        """Wait for any foreign stream and read the timer, once the op's own stream has finished."""
        if (event := self.foreign_end) is not None:
            event.synchronize()
        if self._timer is not None:
            self.timing = self._timer.read()

    def hand_over(self, op: OpNode, failure: Failure | None) -> None:
        scheduler = self.gpu.scheduler
        self.gpu.started.pop(self, None)
        self.failure = failure or self.failure
        if self._diagnosis is not None:
            self._diagnosis.cause.__context__ = None if self.failure is None else self.failure.error
            self.gpu.fail([op], self._diagnosis)
        elif self.gpu.inline is not None or self.end is None or self.stream is None:
            scheduler.finish(op, self.failure)
        else:
            self.stream.watch(op, self.end)
            scheduler.launch(op, self.failure is None)

    def release(self) -> None:
        self.gpu.started.pop(self, None)
        # Dropping these lets their events be reused, since nothing waits for a finished op's
        # events.
        self.gpu.scheduler.lock.drop((self.end, self.after, self.foreign_end))
        self.end, self.after, self.foreign_end = None, [], None
        if self.gpu_call is not None:
            # A traceback or a RunContext may outlive the op, and must not keep these.
            self.gpu.scheduler.lock.drop(self.gpu_call.kept)
            self.gpu_call.kept = []
        if self.stream is not None and self.gpu.inline is None:
            self.stream.load -= 1


def _run_timed(timer: GpuTimer, gpu_call: GpuCall, call: Call, op_ctx: object) -> Any:
    return timer.launch(gpu_call.pair, partial(gpu_call.run, call.fn, op_ctx, *call.args))
