from ..core.node cimport OpNode
from ..core.thread_state cimport ThreadState, this_thread
from ..core.waiter cimport Waiter
from .inline cimport InlineExecutor
from .ready cimport ReadyQueue

cdef class SerialExecutor(InlineExecutor):
    cdef dict _queues
    cdef ReadyQueue _leftovers

    cpdef bint run_for(self, Waiter waiter, ThreadState thread) except -1
    cdef ReadyQueue _own_queue(self)
