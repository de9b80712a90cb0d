cimport cython

from .arrays.claims cimport Claim
from .core.node cimport OpNode, Use, VarNode
from .core.outcome cimport Outcome

@cython.final
cdef class Step:
    cdef public OpNode model
    cdef public object fn, context_vars, prop
    cdef public tuple args
    cdef public list targets, claims, linked, after, consumes, mentions
    cdef public Use ordered
    cdef public VarNode through
    cdef public bint needs_handle

    @cython.locals(model=OpNode, op=OpNode, use=Use, claim=Claim)
    cdef OpNode make(self, router)

@cython.locals(claim=Claim)
cdef tuple _disown(entry)
