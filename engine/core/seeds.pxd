cimport cython

@cython.final
cdef class SeedSequence:
    cdef object key
    cdef long long pushes, draws

    @cython.locals(index=cython.longlong)
    cdef inline long long number(self, tuple resources) except? 0
    cdef SeedSequence spawn(self, long long index)
