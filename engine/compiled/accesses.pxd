cimport cython

from ..arrays.claims cimport Claim
from ..arrays.footprint cimport Layout
from ..core.access cimport AccessMode
from ..replay.plan cimport Step
from .overlaps cimport Crowd, Target, find_overlaps, untracked_list

@cython.final
cdef class Accesses:
    cdef readonly list reads, writes
    cdef readonly dict variables, memory
    cdef readonly Py_ssize_t stages
    cdef set _alone

    @cython.locals(target=Target)
    cpdef close(self)
    @cython.locals(target=Target, twin=Target, claim=Claim, mode=AccessMode)
    cdef _declare(self, Step step, Py_ssize_t index)
    @cython.locals(target=Target, layout=Layout)
    cdef Target _memory_of(self, Claim claim, holder)
    @cython.locals(target=Target, crowd=Crowd, reads=list, writes=list)
    cdef _add_stages(self)
    @cython.locals(step=Step)
    cdef _add_results(self, list steps)
