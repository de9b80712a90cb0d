cimport cython

from ..core.fences cimport BatchFence
from ..core.node cimport OpNode, as_node
from ..core.push_site cimport note_push_site
from ..core.scheduler cimport Scheduler
from ..core.thread_state cimport ThreadState, this_thread
from ..push cimport Pusher, attach_handle
from .plan cimport Step

@cython.final
cdef class Replay:
    cdef readonly Pusher pusher
    cdef readonly list steps
    cdef readonly dict places
    cdef readonly object params
    cdef OpNode _all

    @cython.locals(scheduler=Scheduler)
    cdef _push_all_but_last(self, times, batch, dict values, ThreadState thread)
    @cython.locals(scheduler=Scheduler, op=OpNode)
    cdef list _push(self, bint with_steps, batch, fence, dict values, ThreadState thread)
    @cython.locals(scheduler=Scheduler)
    cpdef bint _must_wait(self, ThreadState thread) except -1
    @cython.locals(pusher=Pusher, step=Step, op=OpNode)
    cdef _make(self, list ops, batch, dict values)
    cdef inline _join_groups(self, OpNode op)
    @cython.locals(scheduler=Scheduler, step=Step, op=OpNode, place=Py_ssize_t, earlier=Py_ssize_t)
    cpdef _link(self, list ops, BatchFence fence)
