cimport cython

from .lock cimport ThreadState
from .node cimport FenceNode, OpNode
from .scheduler cimport Scheduler
from .seams cimport Waiter

cpdef check_timeout(timeout)
cpdef wait_for_op(OpNode op, timeout)
@cython.locals(scheduler=Scheduler, thread=ThreadState)
cpdef wait_for_fence(FenceNode fence, timeout)
cpdef wait_and_raise(FenceNode fence, timeout)

@cython.locals(
    thread=ThreadState,
    waiter=Waiter,
    limit=double,
    deadline=double,
    remaining=double,
    patience=double,
)
cpdef bint block(Scheduler scheduler, OpNode target, timeout) except -1
cdef _refuse_if_locked(ThreadState thread)

cpdef begin(Scheduler scheduler, Waiter waiter, ThreadState thread)
@cython.locals(target=OpNode, op=OpNode)
cdef _register(Scheduler scheduler, Waiter waiter, ThreadState thread, bint crowded)
cpdef end(Scheduler scheduler, Waiter waiter, ThreadState thread)

@cython.locals(op=OpNode)
cdef list _ops_on_stack(Scheduler scheduler, ThreadState thread)
