cimport cython

from ..core.spec cimport OpSpec
from ..runtime.cpython cimport identity

cdef int _SLOTS, _BEST, _SHORT_FROM
cdef long long _SHORT_NS, _NS_PER_POINT

@cython.final
cdef class Durations:
    cdef bytearray _scores, _untimed

    cdef inline bint is_short(self, OpSpec spec) except -1
    @cython.locals(slot=Py_ssize_t)
    cdef inline bint needs_timing(self, OpSpec spec) except -1
    @cython.locals(slot=Py_ssize_t, score=cython.longlong)
    cpdef record(self, OpSpec spec, long long ns, bint was_alone)

cdef inline Py_ssize_t _slot_of(OpSpec spec) noexcept
