from ..core.node cimport OpNode
from ..core.ready cimport ReadyQueue
from .inline cimport InlineLane

cdef class Bag(ReadyQueue):
    cdef object _random
    cdef list _ops

    cpdef add(self, OpNode op)
    cpdef OpNode take(self)

cdef class ShuffleLane(InlineLane):
    cdef object _seed, _random
    cdef Bag _ready
    cdef list _running
    cdef bint _orphaned, _draining
