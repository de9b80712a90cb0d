cimport cython

from .fences cimport Fence
from .interfaces cimport OpSet
from .node cimport OpNode

cdef class GroupState(OpSet):
    cdef readonly object owner
    cdef tuple _outer
    cdef readonly Py_ssize_t depth
    cdef readonly dict ops, busy_inner, waiting, cancelled, unreported, outside, taken
    cdef readonly bint closed
    cdef public long long cancelled_before

    cpdef GroupState outer(self)
    cdef bint is_busy(self) except -1
    @cython.locals(group=GroupState, outer=GroupState, was_busy=bint)
    cdef bint admit(self, OpNode op) except -1
    @cython.locals(group=GroupState)
    cdef bint _is_cancelled(self) except -1
    @cython.locals(group=GroupState, outer=GroupState, unblocked=list)
    cdef list remove(self, OpNode op)
    @cython.locals(group=GroupState, op=OpNode)
    cpdef list members(self, long long since=*)
    cpdef bint contains(self, GroupState group) except -1
    @cython.locals(group=GroupState)
    cpdef add_unreported(self, failure)
    @cython.locals(group=GroupState)
    cpdef remove_unreported(self, failure)

@cython.locals(entered=tuple, group=GroupState)
cpdef GroupState innermost_group(owner)

@cython.no_gc
cdef class GroupFence(Fence):
    cdef GroupState _watched_group

    cdef bint watch_set(self) except -1
    cdef unwatch_set(self)
