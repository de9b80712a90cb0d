cimport cython

from ..core.failures cimport Failure
from ..core.interfaces cimport Executor
from ..core.node cimport OpNode, RunState, set_result
from ..core.scheduler cimport Scheduler
from ..core.scope cimport Scope
from ..core.spec cimport Call
from ..core.thread_state cimport ThreadState, this_thread
from ..runtime.cpython cimport enter_context, exit_context, run_in
from .op_context cimport AsyncOpContext, OpContext, new_op_context

cdef class TaskFunction:
    cdef call(self, tuple values, ThreadState thread)

cdef class HostExecutor(Executor):
    cdef readonly Scheduler scheduler

    cdef inline begin(self, OpNode op, ThreadState thread)
    @cython.locals(call=Call, op_ctx=OpContext)
    cdef inline Failure run(self, OpNode op, ThreadState thread)
    @cython.locals(scheduler=Scheduler, run=RunState, hold=Scope)
    cdef inline end(self, OpNode op, Failure failure, ThreadState thread)

cdef inline _call_task(TaskFunction fn, Call call, ThreadState thread)
cpdef inline keep_result(OpNode op, value)
