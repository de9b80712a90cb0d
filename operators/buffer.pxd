cimport cython

cdef object _CPU, _GPU, _empty_on_host

@cython.no_gc
cdef class Anchor:
    cdef public object engine, var
    cdef bint carries_failure

    cpdef var_in(self, engine)

@cython.final
@cython.no_gc
cdef class Buffer(Anchor):
    cdef public object array, ctx, dtype, shape
    cdef public long long writes

    cpdef bint is_on_gpu(self) except -1
    cpdef bint is_beside(self, ctx) except -1
    cpdef allocated(self)
