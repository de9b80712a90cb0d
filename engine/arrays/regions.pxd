cimport cython

from ..core.access cimport AccessMode
from ..core.fences cimport Fence
from ..core.graph cimport DependencyGraph, clears_failure
from ..core.node cimport OpNode, Outcome
from ..core.scheduler cimport Scheduler
from ..core.targets cimport Resolver
from ..runtime.cpython cimport gc_untrack
from .claims cimport Claim, claim_against_writers, claim_array
from .failed_ranges cimport FailedRanges
from .late_reads cimport WriteLog
from .neighbours cimport Neighbours
from .region_set cimport Claimant, Region, RegionSet

cdef class Regions

cdef bint IS_ATOMIC

@cython.final
cdef class ConsumedResult:
    cdef readonly OpNode producer
    cdef readonly AccessMode mode
    cdef readonly list scans

@cython.no_gc
cdef class OpClaims(Claimant):
    cdef Regions regions
    cdef list consumed, consumers

    cpdef resolve(self, OpNode op)
    @cython.locals(failed=FailedRanges, claim=Claim, failures=tuple)
    cpdef tuple input_failures(self, OpNode op)
    cpdef retire(self, OpNode op)

cdef class Regions(Resolver):
    cdef readonly Scheduler scheduler
    cdef readonly FailedRanges failed
    cdef readonly long long writes
    cdef readonly set warned_sites
    cdef DependencyGraph _graph
    cdef RegionSet _set
    cdef Neighbours _neighbours
    cdef WriteLog _write_log

    cpdef bint declare(self, OpNode op, target, argument, AccessMode mode) except -1
    cpdef inline add_claim(self, OpNode op, Claim claim, argument, AccessMode mode)
    @cython.locals(targets=OpClaims)
    cpdef consume(self, OpNode op, Outcome handle, AccessMode mode)
    cpdef consume_again(self, OpNode op, Outcome handle, AccessMode mode)
    cpdef list whole_writers_of(self, thing)
    @cython.locals(targets=OpClaims)
    cdef inline OpClaims _targets_of(self, OpNode op)

    @cython.locals(found=list, region=Region)
    cdef list _writers_of(self, Claim claim)
    @cython.locals(claims=list, claim=Claim, writes=cython.longlong)
    cdef inline resolve(self, OpNode op, OpClaims targets)
    @cython.locals(result=ConsumedResult, producer=OpClaims)
    cdef _resolve_results(self, OpNode op, OpClaims targets, list results)
    @cython.locals(region=Region)
    cdef inline int _use(self, OpNode op, Claim claim) except -1
    @cython.locals(region=Region)
    cdef _watch(self, Fence fence, Claim claim)

    @cython.locals(claim=Claim)
    cdef inline retire(self, OpNode op, OpClaims targets)
    @cython.locals(consumer=OpNode, result=ConsumedResult, claim=Claim, shared=dict)
    cdef serve_consumers(self, OpNode producer, OpClaims targets)
    @cython.locals(other=Region, writer=OpNode, has_later_writer=bint)
    cdef _read_late(self, OpNode consumer, Claim claim, OpNode producer, Region region)

@cython.locals(targets=OpClaims)
cpdef list consumed_by(OpNode op)
@cython.locals(targets=OpClaims, claim=Claim)
cpdef gpu_of_targets(OpNode op)
