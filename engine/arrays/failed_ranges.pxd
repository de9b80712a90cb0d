cimport cython

from ..core.lock cimport Lock
from ..core.node cimport OpNode
from .claims cimport Claim
from .difference cimport Difference
from .footprint cimport Footprint
from .index cimport Index
from .overlap cimport overlaps
from .table cimport Entry

@cython.final
cdef class FailedRange(Footprint):
    cdef public tuple failures
    cdef public dict suspects
    cdef public long long seq, generation
    cdef public object owner_id
    cdef public FailedRange origin
    cdef public list bounds
    cdef public Entry entry

    cpdef bint is_within_bounds(self, Footprint place) except -1
    cdef bint narrow_bounds(self, Footprint hole, Difference difference) except -1
    cdef Footprint _as_footprint(self)

@cython.final
cdef class Summary(Footprint):
    cdef public object ranges
    cdef public tuple failures
    cdef public long long seq, generation
    cdef public bint is_reported

@cython.final
cdef class FailedRanges:
    cdef Lock _lock
    cdef Index _index
    cdef readonly dict owners, polled
    cdef Py_ssize_t _credit
    cdef dict _whole, _by_generation
    cdef long long _oldest_generation

    @cython.locals(failed=FailedRange, origin=FailedRange, of_pieces=Difference)
    cdef clear(self, Claim claim)
    @cython.locals(origin=FailedRange, left=FailedRange)
    cdef _replace(self, FailedRange failed, list pieces)
    cdef FailedRange _add(self, Footprint place, owner, seq, generation)
    cdef _remove(self, FailedRange failed)
    cdef list _touching(self, Footprint place, Claim claim)
    cdef bint _is_met_by(self, FailedRange failed, Claim claim) except -1
    cdef dict _affecting(self, Claim claim, OpNode op)
