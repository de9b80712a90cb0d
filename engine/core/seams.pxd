cimport cython

from .lock cimport ThreadState
from .node cimport FenceNode, OpNode

cdef class Resolver:
    cpdef resolve(self, OpNode op)
    cpdef tuple input_failures(self, OpNode op)
    cpdef retire(self, OpNode op, ThreadState thread)

cdef class Sink:
    cpdef bint accept(self, OpNode op, ThreadState thread) except -1

@cython.final
cdef class Waiter:
    cdef public OpNode target
    cdef public object ring
    cdef public bint is_task, over, stalled, known_to_lane
    cdef public list ops

    cpdef wake(self, ThreadState thread)

cdef class Observer:
    cpdef pushed(self, OpNode op)
    cpdef ready(self, OpNode op)
    cpdef started(self, OpNode op)
    cpdef finished(self, OpNode op)

cdef class Lane:
    cpdef submit(self, OpNode op, ThreadState thread)
    cpdef bint run_for(self, Waiter waiter, ThreadState thread) except -1
