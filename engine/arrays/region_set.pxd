cimport cython

from ..core.access cimport VarNode, new_var_node
from ..core.interfaces cimport Targets
from ..core.node cimport OpNode
from .claims cimport Claim
from .footprint cimport Footprint, wide
from .index cimport Index
from .table cimport Entry, Table

@cython.no_gc
cdef class Claimant(Targets):
    cdef list claims

@cython.locals(targets=Claimant)
cpdef list claims_of_op(OpNode op)

@cython.final
@cython.no_gc
cdef class Region(Footprint):
    cdef readonly VarNode var
    cdef Py_ssize_t claims
    cdef Entry entry, as_read, as_written
    cdef bint has_neighbours
    cdef object read_search, write_search

@cython.final
cdef class RegionSet:
    cdef object _owner
    cdef Table _table
    cdef list searched
    cdef Index _read, _written

    cdef bint is_empty(self) noexcept
    @cython.locals(key=wide, entry=Entry, region=Region)
    cdef inline Region region_for(self, Claim claim)
    @cython.locals(region=Region)
    cdef Region new_region(self, Claim claim)
    cdef int search(self, Footprint footprint, bint with_readers, list found) except -1
    cdef inline int join(self, Claim claim, Region region) except -1
    @cython.locals(region=Region)
    cdef inline int leave(self, Claim claim) except -1
    cdef int unlist(self, Region region) except -1
