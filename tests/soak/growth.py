"""Measures what the process holds, and finds what has grown."""

import ctypes
import gc
import os
import sys
import threading
from pathlib import Path

from tests.support import FREE_THREADED

# This much may be added between the end of the warm-up and the end of the run. It allows for the
# engine's free lists and its cache of layouts, which have limits but fill slowly.
SLACK = {"resident MiB": 12, "malloc KiB": 2048, "objects": 5000, "threads": 4, "files": 0}
if FREE_THREADED:
    # Each thread has a heap of its own, whose pages stay resident after their objects are freed.
    # It also gets its own copy of the bytecode that it runs, unless PYTHON_TLBC is 0.
    SLACK |= {"resident MiB": 32, "objects": 10_000}


class MallocInfo(ctypes.Structure):
    """This is glibc's ``struct mallinfo2``, of which two fields count the bytes in use."""

    _fields_ = (
        ("before", ctypes.c_size_t * 4),
        ("hblkhd", ctypes.c_size_t),
        ("between", ctypes.c_size_t * 2),
        ("uordblks", ctypes.c_size_t),
        ("after", ctypes.c_size_t * 2),
    )


mallinfo = ctypes.CDLL(None).mallinfo2
mallinfo.restype = MallocInfo


def measure():
    for _ in range(3):  # Without the GIL, one collection leaves thousands of dead objects.
        gc.collect()
    if FREE_THREADED:
        sys._clear_internal_caches()  # This frees the bytecode of threads that have ended.
    pages, heap = int(Path("/proc/self/statm").read_text().split()[1]), mallinfo()
    return {
        "resident MiB": pages * os.sysconf("SC_PAGE_SIZE") >> 20,
        "malloc KiB": (heap.uordblks + heap.hblkhd) >> 10,
        "objects": sys.getallocatedblocks(),
        "threads": threading.active_count(),
        "files": len(os.listdir("/proc/self/fd")),
    }


def check_growth(samples):
    """The caches and the allocator take the first half of the samples to fill."""
    warm, late = samples[: len(samples) // 2], samples[-2:]
    growth = {
        what: min(sample[what] for sample in late) - max(sample[what] for sample in warm)
        for what in SLACK
    }
    grown = {what: more for what, more in growth.items() if more > SLACK[what]}
    assert not grown, f"these have grown: {grown}"
