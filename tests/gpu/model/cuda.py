"""Devices, streams and events, with CuPy's rules for which is current."""

import time

from .machine import CUDARuntimeError, Machine, Queue


class Device:
    def __init__(self, device=None):
        self.id = Machine.current.thread.device if device is None else int(device)

    def use(self):
        Machine.current.thread.device = self.id

    def __enter__(self):
        thread = Machine.current.thread
        thread.devices.append(thread.device)
        thread.device = self.id
        return self

    def __exit__(self, *args):
        thread = Machine.current.thread
        thread.device = thread.devices.pop()


class Event:
    def __init__(self, block=False, disable_timing=False, interprocess=False):
        self._machine = Machine.current
        self._device = self._machine.thread.device
        self._machine.note_activity()
        self._is_timed = not disable_timing
        self._clock = self._time = None

    @property
    def done(self):
        return self._machine.has_reached(self._clock)

    def record(self, stream=None):
        queue = (stream or get_current_stream()).queue
        if queue.device != self._device:
            raise CUDARuntimeError(400)
        with self._machine.lock:
            self._machine.note_activity()
            if self._is_timed:
                self._machine.enqueue(queue, lambda: setattr(self, "_time", time.perf_counter()))
            self._clock = queue.clock.copy()

    def synchronize(self):
        self._machine.synchronize(self._clock)


def get_elapsed_time(start_event, end_event):
    if None in (start_event._time, end_event._time) or start_event._device != end_event._device:
        raise CUDARuntimeError(400)
    return (end_event._time - start_event._time) * 1000


class Stream:
    def __init__(self, null=False, non_blocking=False, ptds=False, priority=None):
        self._machine = machine = Machine.current
        self.device_id = -1 if null else machine.thread.device
        self._queue = None if null else Queue(self.device_id)
        self.ptr = 0 if null else id(self._queue)
        if not (null or non_blocking):
            with machine.lock:
                self._queue.clock |= machine.null_queues[self.device_id].clock

    @property
    def queue(self):
        return self._queue or self._machine.null_queues[self._machine.thread.device]

    @classmethod
    def from_external(cls, obj):
        return obj.stream

    def __cuda_stream__(self):
        return 0, self.ptr

    def __eq__(self, other):
        return isinstance(other, Stream) and self.ptr == other.ptr

    def __hash__(self):
        return self.ptr

    def __enter__(self):
        thread = self._machine.thread
        if self.queue.device != thread.device:
            raise RuntimeError("the stream's device is not the current one")
        thread.streams.setdefault(thread.device, []).append(self)
        return self.use()

    def __exit__(self, *args):
        stack = self._machine.thread.streams[self.queue.device]
        stack.pop()
        (stack[-1] if stack else Stream(null=True)).use()

    def use(self):
        self._machine.thread.current[self.queue.device] = self
        return self

    @property
    def done(self):
        return self._machine.has_reached(self.queue.clock)

    def is_capturing(self):
        self._machine.note_activity()
        return False

    def record(self, event=None):
        event = event or Event()
        event.record(self)
        return event

    def wait_event(self, event):
        assert event._clock is not None, "CUDA ignores a wait for an event that is not recorded"
        with self._machine.lock:
            self._machine.note_activity()
            self.queue.clock |= event._clock

    def synchronize(self):
        with self._machine.lock:
            clock = self.queue.clock.copy()
        self._machine.synchronize(clock)


def get_current_stream(device_id=-1):
    thread = Machine.current.thread
    return thread.current.get(thread.device if device_id < 0 else device_id) or Stream(null=True)
