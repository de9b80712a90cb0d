cimport cython

from .node cimport OpNode

@cython.final
cdef class Bulk:
    cdef public object size
    cdef public OpNode opened_in
    cdef OpNode _last
    cdef Py_ssize_t _length

    cdef join(self, OpNode op)

cdef bint _belong_together(OpNode last, OpNode op) except -1
