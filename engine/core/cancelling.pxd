cimport cython

from .node cimport OpNode
from .scheduler cimport Scheduler

@cython.locals(scheduler=Scheduler)
cpdef cancel(OpNode op)
@cython.locals(op=OpNode)
cpdef cancel_many(Scheduler scheduler, list ops, bint running_too)
@cython.locals(scheduler=Scheduler)
cpdef request_cancel(OpNode op)
