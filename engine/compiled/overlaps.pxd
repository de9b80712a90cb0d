cimport cython

from ..arrays.claims cimport Claim
from ..arrays.index cimport Index
from ..arrays.table cimport Entry
from ..core.access cimport AccessMode
from ..runtime.cpython cimport gc_untrack
from .edges cimport Location

cdef Py_ssize_t _NEVER, _HUB_SIZE

@cython.final
@cython.no_gc
cdef class Target(Location):
    cdef readonly Claim claim
    cdef readonly object holder
    cdef readonly bint is_written, can_fail
    cdef readonly Py_ssize_t first_read, first_overwrite
    cdef readonly list overlapping
    cdef readonly Crowd crowd

    cdef declare(self, AccessMode mode, Py_ssize_t index)

@cython.final
cdef class Crowd:
    cdef Target barrier
    cdef _Used _read, _written

    @cython.locals(target=Target)
    cdef bint admit(self, list reads, list writes) except -1
    cdef clear(self)

@cython.final
cdef class _Used:
    cdef dict entries
    cdef Index index

    cdef add(self, list targets)
    @cython.locals(found=list)
    cdef bint overlaps_another(self, list targets) except -1
    cdef clear(self)

@cython.locals(target=Target, written=_Used, cluster=list)
cpdef bint find_overlaps(list targets) except -1
@cython.locals(target=Target, cluster=list)
cdef list _clusters(list targets)
@cython.locals(target=Target, other=Target, found=list)
cdef bint _list_pairs(list cluster, _Used written) except -1
cdef _link(Target target)
cpdef list untracked_list()
