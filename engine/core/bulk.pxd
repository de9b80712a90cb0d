cimport cython

from .node cimport BulkSlot, OpNode

@cython.final
cdef class Bulk:
    cdef readonly object size
    cdef readonly OpNode opened_in
    cdef OpNode _last
    cdef Py_ssize_t _length

    cpdef BulkSlot new_slot(self)
    @cython.locals(last=OpNode, slot=BulkSlot)
    cpdef _join(self, OpNode op)

cdef bint _belong_together(OpNode last, OpNode op) except -1
