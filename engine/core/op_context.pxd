cimport cython

from .node cimport OpNode

cdef class OpContext:
    cdef OpNode _op
    cdef object __weakref__

@cython.final
cdef class AsyncOpContext(OpContext):
    cdef readonly object _ending

    @cython.locals(op=OpNode)
    cdef _end(self, error, result, stream)
