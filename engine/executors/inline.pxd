cimport cython

from ..core.failures cimport Failure
from ..core.lock cimport Lock, raise_if_any
from ..core.node cimport OpNode
from ..core.scheduler cimport Scheduler
from ..core.thread_state cimport ThreadState
from ..core.waiter cimport Waiter
from .host cimport HostExecutor

@cython.final
cdef class TaskWaiter(Waiter):
    cdef readonly object loop

cdef class InlineExecutor(HostExecutor):
    cdef dict _plans, _needed_by, _sleepers, _sleeping_tasks

    cpdef submit(self, OpNode op)
    cpdef bint run_for(self, Waiter waiter, ThreadState thread) except -1
    @cython.locals(lock=Lock, op=OpNode, outer=OpNode)
    cdef bint run_next(self, Waiter waiter, ThreadState thread, list interrupts) except -1
    @cython.locals(lock=Lock, is_interrupted=bint)
    cdef _finish(self, OpNode op, Failure failure, ThreadState thread, list interrupts)
    cdef OpNode _choose(self, Waiter waiter, ThreadState thread)
    cdef OpNode _choose_inside_op(self, Waiter waiter, ThreadState thread)

cdef _keep_interrupt(error, list interrupts)
