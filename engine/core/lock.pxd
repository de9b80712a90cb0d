cimport cython

from ..runtime.cpython cimport (
    end_collector_pause,
    pause_collector,
    pause_collector_for,
    require_stack_for_lock,
    resume_collector,
    thread_locals,
    thread_number,
)
from .node cimport OpNode
from .scope cimport Scope

cdef bint IS_ATOMIC
cdef int _MOST_NESTING

cdef class Lock

@cython.final
cdef class ThreadState:
    cdef long long number
    cdef readonly Lock lock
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

@cython.final
cdef class Lock:
    cdef cython.pymutex _mutex
    cdef int _contenders
    cdef readonly ThreadState holder
    cdef readonly object error
    cdef readonly bint is_break_reported
    cdef list _unlogged
    cdef readonly dict listeners
    cdef bint _has_paused_collector

    cdef inline bint acquire(self, ThreadState thread) except -1
    cdef inline release(self, ThreadState thread)
    cdef inline int _lock(self, ThreadState thread) except -1
    cdef inline int _unlock(self, ThreadState thread) except -1
    cpdef inline ThreadState held_by(self)
    cpdef inline drop(self, thing)
    cpdef defer(self, action)
    cdef inline ThreadState _deferring(self)
    cpdef refuse_if_broken(self)
    cpdef hold_across_fork(self, ThreadState thread)

cdef ThreadState _latest, _NOBODY

cpdef inline ThreadState this_thread()
@cython.locals(state=ThreadState)
cdef ThreadState _look_up_thread()
cpdef raise_if_any(error)
@cython.locals(is_paused=bint)
cdef _call_without_finalisers(fn, tuple args)
cpdef refuse_if_locked(ThreadState thread)
