cimport cython

from .access cimport AccessMode, VarNode, new_var_node
from .node cimport OpNode, Outcome
from .scheduler cimport Scheduler, scheduler_of

@cython.final
cdef class Var:
    cdef VarNode _node
    cdef object __weakref__

cdef class Resolver:
    cpdef bint declare(self, OpNode op, target, argument, AccessMode mode) except -1

@cython.final
cdef class Declaration:
    cdef object _argument
    cdef AccessMode _mode

    @cython.locals(listed=list)
    cpdef inline add(self, OpNode op, Resolver resolver, targets)
    cpdef add_one(self, OpNode op, Resolver resolver, target)
    cdef inline int _add_var(self, OpNode op, Var var) except -1
    cdef bint _try(self, OpNode op, Resolver resolver, target) except -1

@cython.locals(var=Var)
cpdef Var make_var(owner, name, bint carries_failure)
