cimport cython

from .node cimport OpNode, as_node

cdef Py_ssize_t _LEAST, _MOST_IDLE

@cython.final
cdef class Fifo:
    cdef readonly Py_ssize_t size
    cdef Py_ssize_t _head, _mask
    cdef list _ring

    cpdef inline int append(self, OpNode op) except -1
    cpdef inline OpNode first(self)
    cpdef inline OpNode last(self)
    @cython.locals(op=OpNode)
    cpdef inline OpNode pop(self)
    cdef _resize(self, Py_ssize_t capacity)
