cimport cython

from ..core.node cimport OpNode

cdef class ReadyQueue:
    cdef public Py_ssize_t size
    cdef Py_ssize_t _head
    cdef list _in_order, _heap

    cpdef add(self, OpNode op)
    @cython.locals(op=OpNode)
    cdef OpNode peek(self)
    cpdef OpNode take(self)

    @cython.locals(in_order=list)
    cdef OpNode _first(self)
    cdef _drop(self, OpNode first)
    @cython.locals(heap=list, hole=Py_ssize_t)
    cdef _push_heap(self, OpNode op)
    @cython.locals(heap=list, op=OpNode, size=Py_ssize_t, hole=Py_ssize_t, child=Py_ssize_t)
    cdef _pop_heap(self)

cdef bint _precedes(OpNode op, OpNode other) noexcept
