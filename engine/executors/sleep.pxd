cimport cython

from ..runtime.cpython cimport spin_until_set

@cython.final
cdef class Workers:
    cdef readonly Py_ssize_t limit, active, searching, blocked
    cdef list _idle
    cdef bytearray _is_wanted

    @cython.locals(missing=Py_ssize_t)
    cdef Py_ssize_t wake_workers(self, Py_ssize_t queued) except -1
    cdef bint become_idle(self, waker) except -1
    cdef sleep(self, waker)
