cimport cython

from ..arrays.claims cimport Claim
from ..core.access cimport AccessMode, VarNode
from ..core.node cimport OpNode, Outcome
from ..push cimport Pusher

@cython.final
cdef class LaunchDeclaration:
    cdef readonly VarNode graph_var
    cdef readonly list claims
    cdef Pusher _pusher
    cdef list _variables, _outside_ops
    cdef object _draws

    @cython.locals(pusher=Pusher, claim=Claim, var=VarNode, mode=AccessMode)
    cpdef add_to(self, OpNode op, times)
