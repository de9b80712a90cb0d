cimport cython

from ..arrays.claims cimport Claim
from ..arrays.contents cimport is_container
from ..arrays.regions cimport Regions
from ..core.access cimport Use, VarNode
from ..core.node cimport OpNode, Outcome, new_node
from ..push cimport Pusher
from ..runtime.cpython cimport copy_of_context

@cython.final
cdef class Step:
    cdef public OpNode model
    cdef public object fn, context_vars, prop
    cdef public tuple args, kept, consumed, linked, after, reads_results, given, mentions
    cdef tuple consumed_modes
    cdef public list claims
    cdef public Use ordered
    cdef public VarNode through
    cdef public bint needs_handle, has_params

    @cython.locals(model=OpNode, op=OpNode, use=Use, index=Py_ssize_t)
    cdef inline OpNode make(self, Pusher pusher, list earlier, dict places, dict values)
    @cython.locals(claim=Claim)
    cpdef inline add_claims(self, Regions regions, OpNode op)
