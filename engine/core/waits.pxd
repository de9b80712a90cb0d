cimport cython

from ..runtime.cpython cimport require_stack, run_signal_handlers
from ..runtime.waker cimport Waker
from .callbacks cimport add_listener
from .fences cimport Fence
from .lock cimport refuse_if_locked
from .node cimport OpNode
from .scheduler cimport Scheduler, scheduler_of
from .thread_state cimport ThreadState, this_thread
from .waiter cimport Waiter

cpdef check_timeout(timeout)
@cython.locals(scheduler=Scheduler)
cpdef wait_for_op(OpNode op, timeout)
@cython.locals(scheduler=Scheduler, thread=ThreadState)
cpdef wait_for_fence(Fence fence, timeout)
cpdef record_wait(OpNode op)

@cython.locals(
    thread=ThreadState,
    waker=Waker,
    waiter=Waiter,
    limit=double,
    deadline=double,
    remaining=double,
    patience=double,
)
cpdef bint block(Scheduler scheduler, OpNode target, timeout) except -1
cdef bint _sleep(Waker waker, double seconds) except -1

cpdef begin_wait(Scheduler scheduler, Waiter waiter, ThreadState thread)
@cython.locals(target=OpNode, op=OpNode)
cpdef _register(Scheduler scheduler, Waiter waiter, bint many_are_blocked)
cpdef end_wait(Scheduler scheduler, Waiter waiter, ThreadState thread)
@cython.locals(target=OpNode)
cpdef _unregister(Scheduler scheduler, Waiter waiter)

@cython.locals(op=OpNode)
cdef list _ops_on_stack(Scheduler scheduler, ThreadState thread)
