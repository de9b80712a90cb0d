from .interfaces cimport Listener
from .lock cimport ThreadState, this_thread
from .node cimport OpNode
from .scheduler cimport Scheduler, scheduler_of
from .scope cimport Scope

cdef class Callback(Listener):
    cdef Scheduler _scheduler
    cdef list _fn
    cdef Scope _scope

    cpdef notify(self, OpNode op)
    cdef _call(self, ThreadState thread)

cpdef add_listener(OpNode op, listener)
