cimport cython

from ..core.fences cimport BatchFence
from ..core.lock cimport ThreadState, this_thread
from ..core.node cimport OpNode
from ..core.scheduler cimport Scheduler
from ..push cimport Pusher, attach_handle, note_push_site
from .plan cimport Step

@cython.final
cdef class Graph:
    cdef public Pusher _pusher
    cdef public list _steps
    cdef dict _places
    cdef OpNode _all
    cdef object __weakref__

    @cython.locals(scheduler=Scheduler)
    cpdef bint _must_wait(self, ThreadState thread) except -1
    @cython.locals(pusher=Pusher, step=Step, op=OpNode)
    cdef _make(self, list steps, list ops, batch)
    cdef _join_groups(self, OpNode op)
    @cython.locals(scheduler=Scheduler, step=Step, op=OpNode, place=Py_ssize_t, earlier=Py_ssize_t)
    cpdef _link(self, list steps, list ops, BatchFence fence)
