cimport cython

from ..runtime.cpython cimport (
    end_collector_pause,
    pause_collector,
    pause_collector_for,
    require_stack_for_lock,
    resume_collector,
)
from .thread_state cimport ThreadState, forget_latest_thread, this_thread

cdef bint IS_ATOMIC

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

cpdef raise_if_any(error)
@cython.locals(is_paused=bint)
cdef _call_without_finalisers(fn, tuple args)
cpdef refuse_if_locked(ThreadState thread)
