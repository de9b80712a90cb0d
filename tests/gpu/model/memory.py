"""A pool that, like CuPy's, gives a dropped block straight back to the stream that allocated it."""

import ctypes
import weakref
from collections import defaultdict
from contextlib import contextmanager

import numpy as np

from .cuda import get_current_stream
from .machine import Machine

_blocks = weakref.WeakValueDictionary()  # by address


class OutOfMemoryError(MemoryError):
    pass


class Block:
    def __init__(self, size):
        self.bytes = np.full(size, 0xFF, np.uint8)
        self.accesses = []
        _blocks[self.bytes.ctypes.data] = self


class Pool:
    def __init__(self, device):
        self._device = device
        self._free = defaultdict(list)
        self._used = {}
        self._limit = 0

    def used_bytes(self):
        return sum(self._used.copy().values())

    def set_limit(self, size=None, fraction=None):
        self._limit = size

    def free_all_blocks(self, stream=None):
        self._free.clear()

    def malloc(self, size):
        size = -(-max(size, 1) // 512) * 512
        if self.used_bytes() + size > (self._limit or 2**34):
            raise OutOfMemoryError(size)
        free = self._free[get_current_stream().ptr, size]
        try:
            block = free.pop()
        except IndexError:
            block = Block(size)
        self._used[block] = size
        return MemoryPointer(PooledMemory(block, self, free), 0)


class PooledMemory:
    def __init__(self, block, pool, free):
        self.block, self._pool, self._free = block, pool, free
        self.ptr, self.device_id = block.bytes.ctypes.data, pool._device
        # CuPy's is hidden from the collector, so a finaliser can still keep it from being freed.
        ctypes.pythonapi.PyObject_GC_UnTrack(ctypes.py_object(self))

    def __del__(self):
        del self._pool._used[self.block]
        self._free.append(self.block)


class UnownedMemory:
    def __init__(self, ptr, size, owner, device_id=-1):
        self.block, self.ptr, self.device_id, self._owner = _blocks[ptr], ptr, device_id, owner


class MemoryPointer:
    def __init__(self, mem, offset):
        self.mem, self.ptr, self.device_id = mem, mem.ptr + offset, mem.device_id

    def _access(self, size):
        start = self.ptr - self.mem.ptr
        return self.mem.block, self.mem.block.bytes[start : start + size]

    def copy_from_device_async(self, src, size, stream=None):
        source, target = src._access(size), self._access(size)
        queue = (stream or get_current_stream()).queue
        Machine.current.enqueue(queue, lambda: np.copyto(target[1], source[1]), [source], [target])


def pool_of(device):
    return Machine.current.pools.setdefault(device, Pool(device))


def get_allocator():
    thread = Machine.current.thread
    return thread.allocator or (lambda size: pool_of(thread.device).malloc(size))


@contextmanager
def using_allocator(allocator=None):
    thread = Machine.current.thread
    outer, thread.allocator = thread.allocator, allocator
    try:
        yield
    finally:
        thread.allocator = outer
