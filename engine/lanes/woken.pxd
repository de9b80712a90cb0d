from ..core.lock cimport ThreadState
from ..core.node cimport OpNode
from ..core.ready cimport ReadyQueue
from ..core.seams cimport Lane

cdef class WokenLane(Lane):
    cdef public ReadyQueue _ready

    cpdef submit(self, OpNode op, ThreadState thread)
