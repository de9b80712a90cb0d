cimport cython

from ..core.graph cimport DependencyGraph, new_join
from ..core.node cimport OpNode
from .claims cimport Claim
from .difference cimport Difference
from .footprint cimport wide
from .overlap cimport overlaps
from .region_set cimport Region, RegionSet, claims_of_op

cdef Py_ssize_t _MOST_EDGES

@cython.final
cdef class Search:
    cdef wide found, seq, clock
    cdef list writers
    cdef bint is_on_host

@cython.final
cdef class Neighbours:
    cdef DependencyGraph _graph
    cdef RegionSet _regions
    cdef wide _claims
    cdef list _found

    @cython.locals(is_listed=bint)
    cdef inline int follow(self, OpNode op, Claim claim, Region region) except -1
    @cython.locals(search=Search, found=list, other=Region, writer=OpNode, since=wide)
    cdef int _follow_found(self, OpNode op, Claim claim, Region region) except -1
    cdef bint _is_fresh(self, Search search) noexcept
    @cython.locals(other=Region, old=Search, new=Search)
    cdef Search _inherit(self, Claim claim)
    @cython.locals(other=Region, new=Search, writer=OpNode)
    cdef Search _widen(self, Search old, Region inner, Claim claim)
    cdef wide _clock(self) noexcept
    @cython.locals(found=dict, op=OpNode, other=Claim, may_conflict=bint)
    cdef _find_since(self, wide seq, Claim claim)
    @cython.locals(other=Region)
    cdef inline int _follow_each(self, OpNode op, Claim claim, Region region, wide since) except -1
    @cython.locals(join=OpNode, writer=OpNode, other=Region)
    cdef _follow_writers(self, OpNode op, Region region, Search search, wide since)
    cdef _remember(self, Claim claim, Region region, Search search)
