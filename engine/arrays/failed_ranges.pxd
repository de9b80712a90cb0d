cimport cython

from ..core.lock cimport Lock
from ..core.node cimport OpNode
from .claims cimport Claim
from .difference cimport Difference
from .footprint cimport Footprint
from .index cimport Entry, Index

@cython.final
cdef class FailedRange(Footprint):
    cdef public tuple failures, suspects
    cdef public long long seq, generation
    cdef public object owner_id
    cdef public FailedRange origin
    cdef public Entry entry

@cython.final
cdef class FailedRanges:
    cdef Lock _lock
    cdef Index _index
    cdef readonly dict owners, polled
    cdef Py_ssize_t _credit

    @cython.locals(failed=FailedRange, left=FailedRange)
    cdef clear(self, Claim claim)
    cdef FailedRange _add(self, Footprint place, owner, seq, generation)
    cdef _remove(self, FailedRange failed)
    cdef list _touching(self, Footprint place)
    cdef dict _affecting(self, Claim claim, OpNode op)
