cimport cython

from .fences cimport Fence
from .interfaces cimport OpSet
from .node cimport OpNode

cdef class GroupState(OpSet):
    cdef readonly object owner
    cdef readonly list nesting, waiting
    cdef readonly dict ops, outside, taken
    cdef public bint cancelled, closed

    @cython.locals(group=GroupState, cancelled=bint)
    cdef bint admit(self, OpNode op) except -1
    @cython.locals(group=GroupState)
    cdef list remove(self, OpNode op)

@cython.no_gc
cdef class GroupFence(Fence):
    cdef GroupState _watched_group

    cdef bint watch_set(self) except -1
    cdef unwatch_set(self)
