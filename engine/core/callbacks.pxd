from .interfaces cimport Listener
from .node cimport OpNode
from .scheduler cimport Scheduler, scheduler_of
from .scope cimport Scope
from .thread_state cimport ThreadState, this_thread

cdef class Callback(Listener):
    cdef Scheduler _scheduler
    cdef list _fn
    cdef Scope _scope

    cpdef notify(self, OpNode op)
    cdef _call(self, ThreadState thread)

cpdef add_listener(OpNode op, listener)
