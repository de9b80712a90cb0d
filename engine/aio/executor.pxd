from ..core.interfaces cimport Executor
from ..core.node cimport OpNode
from ..core.scheduler cimport Scheduler
from ..executors.ready cimport ReadyQueue

cdef class LoopExecutor(Executor):
    cdef readonly Scheduler scheduler
    cdef ReadyQueue _ready
    cdef public object thread, own_thread, group, fallback
    cdef object _has_started

    cpdef submit(self, OpNode op)
