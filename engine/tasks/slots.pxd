cimport cython

from ..core.access cimport VarNode, new_internal_var
from ..core.node cimport OpNode
from ..core.thread_state cimport this_thread

@cython.final
cdef class Ring:
    cdef object _slots, owner_id
    cdef OpNode latest

    cdef VarNode take_slot(self)
    cdef bint is_idle(self) except -1

@cython.locals(known=dict, rings=list, latest=Ring, other=Ring, chosen=Ring)
cpdef Ring ring_for(engine, owner_id, capture)
