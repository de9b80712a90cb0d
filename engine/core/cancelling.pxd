cimport cython

from .node cimport OpNode, RunState
from .scheduler cimport Scheduler, scheduler_of

cpdef cancel_everything(Scheduler scheduler)
@cython.locals(op=OpNode)
cdef _cancel_many(Scheduler scheduler, list ops, bint running_too)
@cython.locals(run=RunState)
cdef _request_cancel(OpNode op)
