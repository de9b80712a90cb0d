cimport cython

from .graph cimport Graph
from .node cimport FenceNode, OpNode
from .scope cimport Scope

@cython.final
cdef class Epochs:
    cdef Graph _graph
    cdef Scope _sealed
    cdef readonly Scope open

    cdef Scope scope_for(self, Scope inherited)
    @cython.locals(scope=Scope)
    cdef admit(self, OpNode op, Scope inherited)
    @cython.locals(outer=Scope)
    cdef leave(self, Scope scope)
    cdef watch(self, FenceNode fence)
