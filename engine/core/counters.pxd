cimport cython

from .phases cimport Phase
from .waiter cimport Waiter

cdef Phase SUCCEEDED

@cython.final
cdef class Counters:
    cdef readonly long long unfinished, running, succeeded, failed, skipped, cancelled
    cdef public long long pushes_since_start

    cdef inline void count_done(self, Phase phase) noexcept
    cpdef long long progress(self) noexcept

@cython.final
cdef class BackPressure:
    cdef Counters _counters
    cdef readonly long long max_pending
    cdef long long _low_water
    cdef readonly list threads
    cdef readonly object tasks
    cdef bint _had_task

    cpdef inline bint is_full(self) noexcept
    cdef add(self, Waiter waiter)
    cdef remove(self, Waiter waiter)
    @cython.locals(waiter=Waiter)
    cpdef inline wake_pushers(self)
