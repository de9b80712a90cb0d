cimport cython

from .node cimport OpNode
from .scheduler cimport Scheduler

@cython.locals(op=OpNode)
cpdef list reset_after_fork(Scheduler scheduler)
