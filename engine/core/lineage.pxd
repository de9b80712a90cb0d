cimport cython

@cython.final
cdef class Lineage:
    cdef public object key
    cdef public long long pushes, draws

    @cython.locals(index=cython.longlong)
    cdef long long number(self, tuple resources) except? 0
