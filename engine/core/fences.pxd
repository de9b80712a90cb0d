cimport cython

from .access cimport VarNode
from .interfaces cimport OpSet
from .node cimport OpNode
from .spec cimport new_spec

@cython.no_gc
cdef class Fence(OpNode):
    cdef readonly bint waits_for_readers
    cdef VarNode stands_for
    cdef dict watched, edges_before, found_failures

    cdef bint watch_set(self) except -1
    cdef unwatch_set(self)
    cdef add_failures(self, tuple failures)
    cdef tuple final_failures(self)

@cython.final
@cython.no_gc
cdef class TargetFence(Fence):
    pass

cdef class Batch(OpSet):
    cdef readonly Py_ssize_t size, unfinished
    cdef dict failures
    cdef OpNode fence

    cdef bint admit(self, OpNode op) except -1
    cdef list remove(self, OpNode op)

@cython.no_gc
cdef class BatchFence(Fence):
    cdef readonly Batch watched_batch

    cdef bint watch_set(self) except -1
    cdef unwatch_set(self)
    cdef tuple final_failures(self)

cpdef list ops_up_to(OpNode newest, long long since=*)
