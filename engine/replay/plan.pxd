cimport cython

from ..arrays.claims cimport Claim
from ..core.node cimport OpNode, Outcome, Use, VarNode, new_node
from ..push cimport Pusher

@cython.final
cdef class Step:
    cdef public OpNode model
    cdef public object fn, context_vars, prop
    cdef public tuple args
    cdef public list kept, claims, consumed, linked, after, reads_results, mentions
    cdef public Use ordered
    cdef public VarNode through
    cdef public bint needs_handle

    @cython.locals(model=OpNode, op=OpNode, use=Use, claim=Claim)
    cdef OpNode make(self, Pusher pusher, list earlier, dict places)
