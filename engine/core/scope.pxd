cimport cython

@cython.final
cdef class Scope:
    cdef public object scheduler
    cdef public long long epoch, unfinished
    cdef public Scope outer, inner
    cdef public list fences

    cdef void admit(self) noexcept
    cdef bint retire(self) noexcept
    cdef Scope seal(self)
    cdef bypass_if_hollow(self)
