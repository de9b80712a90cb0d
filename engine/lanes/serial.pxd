from ..core.lock cimport ThreadState
from ..core.ready cimport ReadyQueue
from ..core.seams cimport Waiter
from .inline cimport InlineLane

cdef class SerialLane(InlineLane):
    cdef dict _queues
    cdef ReadyQueue _leftovers

    cpdef bint run_for(self, Waiter waiter, ThreadState thread) except -1
