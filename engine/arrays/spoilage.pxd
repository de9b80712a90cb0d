cimport cython

from ..core.node cimport FenceNode, OpNode
from .claims cimport Claim
from .footprint cimport Footprint
from .index cimport Entry, Index

@cython.final
cdef class Spoil(Footprint):
    cdef public tuple failures
    cdef public list suspects
    cdef public long long seq, era
    cdef public object unhealed, owner
    cdef public Entry entry

@cython.final
cdef class Spoilage:
    cdef object _lock
    cdef Index _index
    cdef readonly dict spoils

    @cython.locals(spoil=Spoil)
    cdef heal(self, Claim claim, list garbage)
