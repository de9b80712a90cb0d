cimport cython

from .failures cimport UnreportedFailures
from .fences cimport Fence, ops_up_to
from .graph cimport DependencyGraph
from .node cimport OpNode
from .scope cimport Scope

@cython.final
cdef class Epochs:
    cdef readonly DependencyGraph graph
    cdef Scope _sealed
    cdef readonly Scope open
    cdef dict _fences

    @cython.locals(scope=Scope)
    cdef inline Scope enter(self, Scope inherited)
    @cython.locals(outer=Scope)
    cdef inline leave(self, Scope scope)
    @cython.locals(sealed=Scope)
    cdef Scope watch(self, OpNode fence)
    cdef unwatch(self, OpNode fence, Scope scope)
    cdef fences_of(self, Scope scope)
    @cython.locals(inner=Scope, outer=Scope)
    cdef _unlink_if_empty(self, Scope scope)

@cython.no_gc
cdef class AllFence(Fence):
    cdef Epochs _epochs
    cdef UnreportedFailures _unreported
    cdef Scope _watched_scope
    cdef long long _epoch
    cdef bint _is_withdrawn

    cdef bint watch_set(self) except -1
    cdef unwatch_set(self)
    cpdef bint covers(self, OpNode op) except -1
    cdef tuple final_failures(self)
