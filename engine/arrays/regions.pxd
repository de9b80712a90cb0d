cimport cython

from ..core.access cimport AccessMode
from ..core.fences cimport Fence
from ..core.graph cimport DependencyGraph, clears_failure
from ..core.interfaces cimport Targets
from ..core.node cimport OpNode, Outcome, VarNode, new_var_node
from ..core.scheduler cimport Scheduler
from ..core.targets cimport Resolver
from ..runtime.cpython cimport gc_untrack
from .claims cimport Claim, claim_array
from .failed_ranges cimport FailedRanges
from .footprint cimport Footprint
from .index cimport Entry, Index
from .overlap cimport overlaps

cdef class Regions

@cython.final
@cython.no_gc
cdef class Region(Footprint):
    cdef readonly VarNode var
    cdef object key
    cdef Py_ssize_t claims
    cdef Entry as_read, as_written

@cython.final
cdef class ConsumedResult:
    cdef readonly OpNode producer
    cdef readonly list scans

@cython.no_gc
cdef class OpClaims(Targets):
    cdef Regions regions
    cdef list claims, consumed, consumers

    cpdef resolve(self, OpNode op)
    @cython.locals(failed=FailedRanges, claim=Claim, failures=tuple)
    cpdef tuple input_failures(self, OpNode op)
    cpdef retire(self, OpNode op)

cdef class Regions(Resolver):
    cdef readonly Scheduler scheduler
    cdef readonly FailedRanges failed
    cdef readonly long long writes
    cdef DependencyGraph _graph
    cdef dict _by_key
    cdef Index _read, _written
    cdef list _found

    cpdef bint declare(self, OpNode op, target, argument, AccessMode mode) except -1
    cpdef add_claim(self, OpNode op, Claim claim, argument, AccessMode mode)
    @cython.locals(targets=OpClaims)
    cpdef consume(self, OpNode op, Outcome handle)
    @cython.locals(targets=OpClaims)
    @cython.final
    cdef OpClaims _targets_of(self, OpNode op)

    @cython.locals(
        claims=list,
        claim=Claim,
        twin=Claim,
        writes=cython.longlong,
        result=ConsumedResult,
        producer=OpClaims,
        region=Region,
    )
    @cython.final
    cdef resolve(self, OpNode op, OpClaims targets)
    @cython.final
    cdef list _search(self, Claim claim, bint with_readers)
    @cython.locals(region=Region, other=Region, key=object, since=cython.longlong, writer=OpNode)
    @cython.final
    cdef _use(self, OpNode op, Claim claim)
    @cython.locals(region=Region)
    @cython.final
    cdef Region _new_region(self, Claim claim)
    @cython.final
    cdef _join(self, Claim claim, Region region)
    @cython.final
    cdef _unlist(self, Region region)

    @cython.locals(claim=Claim, region=Region)
    @cython.final
    cdef retire(self, OpNode op, OpClaims targets)
    @cython.locals(consumer=OpNode, result=ConsumedResult, claim=Claim)
    cdef serve_consumers(self, OpNode producer, OpClaims targets)
    @cython.locals(other=OpNode, region=Region)
    cdef _read_late(self, OpNode consumer, Claim claim, OpNode producer)

@cython.locals(targets=OpClaims)
cpdef list claims_of_op(OpNode op)
@cython.locals(targets=OpClaims)
cpdef list producers_of_op(OpNode op)
@cython.locals(targets=OpClaims, claim=Claim)
cpdef gpu_of_targets(OpNode op)
