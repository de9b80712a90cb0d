cimport cython

from ..runtime.waker cimport Waker

@cython.final
cdef class Workers:
    cdef readonly Py_ssize_t limit, active, searching, blocked
    cdef readonly object primary
    cdef readonly bint has_primary
    cdef Waker _standby
    cdef list _idle

    cdef inline void set_primary(self, thread) noexcept
    @cython.locals(missing=Py_ssize_t, waker=Waker)
    cdef inline Py_ssize_t wake_workers(self, Py_ssize_t queued) except -1
    cdef bint become_idle(self, Waker waker) except -1
    cdef sleep(self, Waker waker)
    cdef Waker become_standby(self)
    cdef nap(self, Waker waker)
    cdef end_nap(self, Waker waker)
