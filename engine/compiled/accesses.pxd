cimport cython

from ..arrays.claims cimport Claim
from ..arrays.footprint cimport Layout
from ..arrays.index cimport Index
from ..core.access cimport AccessMode
from ..replay.plan cimport Step
from ..runtime.cpython cimport gc_untrack
from .edges cimport Location

cdef Py_ssize_t _NEVER, _HUB_SIZE

@cython.final
@cython.no_gc
cdef class Target(Location):
    cdef readonly Claim claim
    cdef readonly object holder
    cdef readonly bint is_written, is_unsearched
    cdef readonly Py_ssize_t first_read, first_overwrite
    cdef readonly list overlapping

    cdef declare(self, AccessMode mode, Py_ssize_t index)

@cython.final
cdef class Accesses:
    cdef readonly list reads, writes
    cdef readonly dict variables, memory
    cdef set _alone

    @cython.locals(target=Target)
    cpdef close(self)
    @cython.locals(target=Target, twin=Target, claim=Claim, mode=AccessMode)
    cdef _declare(self, Step step, Py_ssize_t index)
    @cython.locals(target=Target, layout=Layout)
    cdef Target _memory_of(self, Claim claim, holder)
    @cython.locals(target=Target, other=Target, index=Index)
    cdef _find_overlaps(self)
    @cython.locals(step=Step)
    cdef _add_results(self, list steps)

cdef _link(Target target)
cdef list _untracked_list()
