from ..core.node cimport OpNode
from ..core.scheduler cimport Scheduler
from ..core.thread_state cimport ThreadState, this_thread
from .inline cimport InlineExecutor

cdef class RandomQueue:
    cdef object _random
    cdef list _ops

    cpdef add(self, OpNode op)
    cpdef OpNode take(self)

cdef class ShuffleExecutor(InlineExecutor):
    cdef readonly object random
    cdef object _seed
    cdef RandomQueue _ready
    cdef list _running
    cdef bint _is_dropped, _is_draining
