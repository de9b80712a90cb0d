cimport cython

from ..core.failures cimport Failure
from ..core.lock cimport Lock, ThreadState
from ..core.node cimport OpNode
from ..core.seams cimport Waiter
from .host cimport HostLane

cdef class InlineLane(HostLane):
    cdef dict _errands, _sleepers

    cpdef submit(self, OpNode op, ThreadState thread)
    cpdef bint run_for(self, Waiter waiter, ThreadState thread) except -1
    @cython.locals(lock=Lock, op=OpNode, failure=Failure)
    cpdef bint run_next(self, Waiter waiter, ThreadState thread) except -1
    cdef OpNode _choose(self, Waiter waiter, ThreadState thread)
    cdef OpNode _choose_inside_op(self, Waiter waiter, ThreadState thread)
