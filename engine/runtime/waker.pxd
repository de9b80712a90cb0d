cimport cython

from .cpython cimport run_signal_handlers

cdef extern from "waker.c":
    ctypedef struct waker_state:
        pass
    enum: WOKEN, INTERRUPTED
    int waker_open(waker_state) except -1
    void waker_close(waker_state)
    void waker_wake(waker_state)
    int waker_wait(waker_state, double, double)
    long long read_clock()

@cython.final
@cython.no_gc
cdef class Waker:
    cdef waker_state _state
    cdef object _lock

    cpdef wake(self)
    @cython.locals(deadline=double, outcome=int)
    cpdef bint wait(self, double spin, double timeout) except -1

cpdef inline long long clock_ns() noexcept
