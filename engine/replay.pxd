cimport cython

from .core.lock cimport ThreadState
from .core.node cimport FenceNode, OpNode
from .core.outcome cimport Outcome
from .core.scheduler cimport Scheduler
from .push cimport Pusher
from .steps cimport Step

@cython.final
cdef class Graph:
    cdef public Pusher _pusher
    cdef public list _steps
    cdef dict _places
    cdef OpNode _all
    cdef object __weakref__

    @cython.locals(scheduler=Scheduler)
    cpdef bint _has_room(self, ThreadState thread) except -1
    @cython.locals(pusher=Pusher, scheduler=Scheduler, step=Step, op=OpNode)
    cdef _make(self, list steps, list ops)
    cdef _join_groups(self, OpNode op, group)
    @cython.locals(scheduler=Scheduler, step=Step, op=OpNode, place=Py_ssize_t, earlier=Py_ssize_t)
    cpdef _link(self, list steps, list ops, FenceNode launch, ThreadState thread)

@cython.locals(handle=Outcome)
cdef _give_handle(OpNode op)
