cimport cython

from .graph cimport Graph
from .node cimport FenceNode, OpNode
from .scope cimport Scope

@cython.final
cdef class Members:
    cdef readonly Scope scope
    cdef Graph _graph
    cdef public list nesting
    cdef public object loop, spare_loop
    cdef readonly dict ops, outside, taken
    cdef public bint cancelled, closed

    @cython.locals(group=Members, cancelled=bint)
    cpdef bint admit(self, OpNode op) except -1
    @cython.locals(group=Members)
    cpdef retire(self, OpNode op)
    cpdef watch(self, FenceNode fence)
