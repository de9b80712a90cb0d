cimport cython

from ..core.fifo cimport Fifo
from ..core.node cimport OpNode

cdef Py_ssize_t _MOST_IDLE_SLOTS

@cython.final
cdef class ReadyQueue:
    cdef readonly Py_ssize_t size
    cdef Py_ssize_t _heap_size
    cdef Fifo _in_order
    cdef list _heap

    cpdef inline add(self, OpNode op)
    @cython.locals(op=OpNode)
    cdef OpNode peek(self)
    @cython.locals(op=OpNode)
    cpdef inline OpNode take(self)

    cdef inline bint _is_heap_first(self) except -1
    cdef inline OpNode _pop(self)
    @cython.locals(heap=list, hole=Py_ssize_t)
    cdef _push_heap(self, OpNode op)
    @cython.locals(
        heap=list, first=OpNode, op=OpNode, size=Py_ssize_t, hole=Py_ssize_t, child=Py_ssize_t
    )
    cdef OpNode _pop_heap(self)

cdef inline bint _precedes(OpNode op, OpNode other) noexcept
