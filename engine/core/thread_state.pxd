cimport cython

from ..runtime.cpython cimport thread_locals, thread_number
from .node cimport OpNode
from .scope cimport Scope

cdef bint IS_ATOMIC
cdef int _MOST_NESTING

@cython.final
cdef class ThreadState:
    cdef long long number
    cdef readonly object lock
    cdef public bint is_blocked, in_callback, has_deferred, is_guarded
    cdef public int waits
    cdef int nesting
    cdef public OpNode op, task
    cdef public Scope scope
    cdef public object blocking_hook, user_code, op_context
    cdef readonly object actions, callbacks, inline
    cdef public list holds, garbage

    cpdef bint is_in_task(self) noexcept
    @cython.locals(nesting=int)
    cpdef run_deferred(self, bint with_callbacks)
    cdef _run_alone(self, work)

cdef ThreadState _latest, _NOBODY

cpdef inline ThreadState this_thread()
@cython.locals(state=ThreadState)
cdef ThreadState _look_up_thread()
cpdef forget_latest_thread()
