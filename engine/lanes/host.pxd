cimport cython

from ..core.failures cimport Failure
from ..core.interpreter cimport run_in
from ..core.lock cimport ThreadState
from ..core.node cimport OpNode
from ..core.op_context cimport AsyncOpContext, OpContext
from ..core.scheduler cimport Scheduler
from ..core.seams cimport Lane

@cython.locals(op_ctx=OpContext)
cdef OpContext context_of(OpNode op)

cdef class HostLane(Lane):
    cdef public Scheduler scheduler

    cdef begin(self, OpNode op, ThreadState thread)
    @cython.locals(args=tuple)
    cdef Failure run(self, OpNode op, ThreadState thread)
    @cython.locals(scheduler=Scheduler)
    cdef conclude(self, OpNode op, Failure failure, ThreadState thread)
