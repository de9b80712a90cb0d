from .interfaces cimport Listener
from .lock cimport Lock
from .node cimport OpNode

cdef class Waiter(Listener):
    cdef Lock _lock
    cdef readonly OpNode target
    cdef readonly object wake
    cdef public bint is_thread, is_over, is_stalled, is_known_to_runner
    cdef public list ops

    cpdef notify(self, OpNode op)
