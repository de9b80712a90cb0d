cimport cython

from .lock cimport ThreadState
from .node cimport OpNode
from .seams cimport Waiter

@cython.final
cdef class Tally:
    cdef public long long max_pending, low_water
    cdef public long long unfinished, running, since_start, succeeded, failed, skipped, cancelled
    cdef public list throttled
    cdef public object in_line

    @cython.locals(waiter=Waiter)
    cdef count_done(self, OpNode op, ThreadState thread)
    cpdef long long progress(self) noexcept
