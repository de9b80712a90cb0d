cimport cython

from ..core.graph cimport Graph
from ..core.lock cimport ThreadState
from ..core.node cimport FenceNode, OpNode, VarNode
from ..core.outcome cimport Outcome
from ..core.scheduler cimport Scheduler
from ..core.seams cimport Resolver
from .claims cimport Claim, claim_array
from .failed_ranges cimport FailedRanges
from .footprint cimport Footprint
from .index cimport Entry, Index
from .overlap cimport overlaps

@cython.final
cdef class Region(Footprint):
    cdef readonly VarNode var
    cdef object key
    cdef Py_ssize_t claims
    cdef Entry as_read, as_written

cdef class Regions(Resolver):
    cdef Scheduler _scheduler
    cdef Graph _graph
    cdef dict _by_key, _consumers
    cdef Index _read, _written
    cdef FailedRanges _failed
    cdef list _found
    cdef readonly long long writes

    @cython.locals(claims=list, claim=Claim, writes=cython.longlong)
    cpdef resolve(self, OpNode op)
    @cython.locals(region=Region)
    cdef _watch(self, FenceNode fence, Claim claim)
    cdef list _search(self, Claim claim, bint with_readers)
    @cython.locals(region=Region, other=Region, key=object, since=cython.longlong)
    cdef _use(self, OpNode op, Claim claim)
    @cython.locals(region=Region)
    cdef Region _new_region(self, Claim claim)
    cdef _join(self, Claim claim, Region region)
    cdef _unlist(self, Region region)

    cpdef tuple input_failures(self, OpNode op)
    @cython.locals(claim=Claim, region=Region)
    cpdef retire(self, OpNode op, ThreadState thread)

    @cython.locals(producer=OpNode)
    cdef _consume(self, OpNode op, Outcome handle)
    @cython.locals(other=OpNode, region=Region)
    cdef _read_late(self, OpNode consumer, Claim claim, OpNode producer)
