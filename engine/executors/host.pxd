cimport cython

from ..core.failures cimport Failure
from ..core.interfaces cimport Executor
from ..core.lock cimport ThreadState
from ..core.node cimport OpNode, RunState, set_result
from ..core.scheduler cimport Scheduler
from ..core.scope cimport Scope
from ..core.spec cimport Call
from ..runtime.cpython cimport run_in
from .op_context cimport AsyncOpContext, OpContext, new_op_context

cdef class HostExecutor(Executor):
    cdef readonly Scheduler scheduler

    @cython.final
    cdef begin(self, OpNode op, ThreadState thread)
    @cython.final
    @cython.locals(call=Call, op_ctx=OpContext)
    cdef Failure run(self, OpNode op, ThreadState thread)
    @cython.final
    @cython.locals(scheduler=Scheduler, run=RunState, hold=Scope)
    cdef end(self, OpNode op, Failure failure, ThreadState thread)

cpdef keep_result(OpNode op, value)
