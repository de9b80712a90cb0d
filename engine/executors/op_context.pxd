cimport cython

from ..core.failures cimport Failure
from ..core.interfaces cimport Job
from ..core.node cimport OpNode
from ..core.scheduler cimport Scheduler, scheduler_of
from ..core.thread_state cimport this_thread

@cython.no_gc
cdef class OpContext:
    cdef OpNode _op
    cdef object __weakref__

@cython.final
@cython.no_gc
cdef class AsyncOpContext(OpContext):
    cdef readonly object _ending

@cython.locals(op_ctx=OpContext)
cpdef inline OpContext new_op_context(OpNode op)
cdef bint _is_for(OpContext op_ctx, OpNode op) noexcept
