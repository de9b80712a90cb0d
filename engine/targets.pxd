cimport cython

from .core.node cimport OpNode, VarNode
from .core.outcome cimport Outcome

@cython.final
@cython.no_gc
cdef class Var:
    cdef VarNode _node
    cdef object __weakref__

@cython.final
@cython.no_gc
cdef class Role:
    cdef str _argument
    cdef bint _reads, _writes

    @cython.locals(listed=list)
    cpdef declare(self, OpNode op, targets)
    cdef _declare_one(self, OpNode op, target)
    @cython.locals(var=Var)
    cdef bint _try(self, OpNode op, target) except -1

@cython.locals(var=Var)
cpdef Var make_var(scheduler, name, bint carries_failure)
cdef _keep(OpNode op, target)
