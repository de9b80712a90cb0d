"""Queues of deferred work, their clocks, and the check for races."""

import threading
import time
from collections import Counter, deque
from itertools import count
from typing import NamedTuple

import numpy as np

from tests.support import TIMEOUT


class CUDARuntimeError(RuntimeError):
    def __init__(self, status):
        super().__init__(f"CUDA error {status}")
        self.status = status


class CUDADriverError(RuntimeError):
    pass


class Queue:
    """The device's side of a stream."""

    def __init__(self, device):
        self.device = device
        self.clock = Counter()
        self.work = deque()


class Work(NamedTuple):
    serial: int
    tick: int
    run: object  # This is a function, or an Event that holds the queue up until it is set.


class Access(NamedTuple):
    queue: Queue
    tick: int
    view: np.ndarray
    writes: bool


class ThreadState(threading.local):
    device = 0
    allocator = None

    # These are made on first use, since a finaliser could call CUDA halfway through an __init__.
    devices = property(lambda self: vars(self).setdefault("devices", []))
    streams = property(lambda self: vars(self).setdefault("streams", {}))
    current = property(lambda self: vars(self).setdefault("current", {}))


class Machine:
    current = None

    def __init__(self, devices):
        self.lock = threading.RLock()  # A finaliser may call CUDA.
        self.thread = ThreadState()
        self.null_queues = [Queue(device) for device in range(devices)]
        self.host_clock = Counter()
        self.pools, self.races, self.pinned = {}, [], []
        self.patience = 0
        self.serials = count()
        self.last_activity = 0

    def note_activity(self):
        self.last_activity = time.monotonic()

    def enqueue(self, queue, run, reads=(), writes=()):
        """`reads` and `writes` hold pairs of a block and a view of its bytes."""
        with self.lock:
            self.note_activity()
            queue.clock |= self.host_clock
            queue.clock[queue] += 1
            for pairs, is_write in ((reads, False), (writes, True)):
                for block, view in pairs:
                    self._access(block, Access(queue, queue.clock[queue], view, is_write))
            queue.work.append(Work(next(self.serials), queue.clock[queue], run))

    def _access(self, block, new):
        block.accesses = [old for old in block.accesses if old.tick > self.host_clock[old.queue]]
        for old in block.accesses:
            unordered = (old.writes or new.writes) and old.tick > new.queue.clock[old.queue]
            if unordered and np.shares_memory(old.view, new.view):
                self.races.append((old.writes, new.writes, threading.current_thread().name))
        block.accesses.append(new)

    def has_reached(self, clock):
        with self.lock:
            return all(tick <= self.host_clock[queue] for queue, tick in clock.items())

    def synchronize(self, clock):
        # With patience the host gets as far ahead of the device as it can.
        while time.monotonic() - self.last_activity < self.patience:
            time.sleep(self.patience)
        while (stall := self._advance(clock)) is not None:
            assert stall.wait(TIMEOUT)

    def _advance(self, clock):
        with self.lock:
            while due := [q for q, tick in clock.items() if q.work and q.work[0].tick <= tick]:
                queue = min(due, key=lambda queue: queue.work[0].serial)
                run = queue.work[0].run
                if isinstance(run, threading.Event) and not run.is_set():
                    return run
                queue.work.popleft()
                if callable(run):
                    with np.errstate(all="ignore"):
                        run()
            self.host_clock |= clock
        return None
