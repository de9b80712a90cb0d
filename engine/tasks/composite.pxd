cimport cython

from ..arrays.claims cimport Claim
from ..arrays.contents cimport is_op
from ..arrays.parts cimport claim_whole
from ..arrays.region_set cimport claims_of_op
from ..arrays.regions cimport consumed_by
from ..core.access cimport AccessMode, Use, VarNode
from ..core.node cimport OpNode, Outcome
from ..core.thread_state cimport ThreadState, this_thread
from ..push cimport Pusher
from .binding cimport CallBinding, capture_of
from .current cimport CurrentEngine
from .definition cimport TaskDefinition
from .private_arrays cimport arrays_in, template_of
from .slots cimport Ring, ring_for

cdef CurrentEngine _CURRENT
cdef object _NDARRAY
cdef AccessMode _READ, _WRITE

@cython.final
cdef class _Plan:
    cdef Py_ssize_t returns
    cdef list reduced
    cdef CallBinding whole, part, local_part

@cython.locals(plans=dict, plan=_Plan)
cpdef call_composite(TaskDefinition definition, tuple args, dict keywords)
@cython.locals(model=TaskDefinition, helper=TaskDefinition)
cdef TaskDefinition _helper(fn, TaskDefinition definition, name)
@cython.locals(
    thread=ThreadState, pusher=Pusher, ring=Ring, slot=VarNode, binding=CallBinding,
    part=OpNode, op=OpNode, claim=Claim, handle=Outcome,
)
cdef _push_reduction(TaskDefinition definition, _Plan plan, tuple values)
@cython.locals(part=TaskDefinition)
cdef TaskDefinition _part_of(TaskDefinition definition, device)
@cython.locals(helper=TaskDefinition)
cdef OpNode _new_combination(TaskDefinition definition, Pusher pusher, tuple args, device)
cpdef gpu_of_value(value)
cdef _writes_of(OpNode part)
@cython.locals(use=Use, claim=Claim)
cdef bint _has_write(OpNode op) except -1
