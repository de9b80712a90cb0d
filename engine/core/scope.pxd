cimport cython

@cython.final
cdef class Scope:
    cdef readonly object owner
    cdef readonly long long epoch, unfinished
    cdef readonly Scope outer, inner
