cimport cython

from .arrays.claims cimport Claim
from .core.bulk cimport Bulk
from .core.interpreter cimport (
    code_of_frame,
    code_of_function,
    copy_of_current_context,
    innermost_frame,
    last_instruction,
    name_of_function,
)
from .core.lock cimport ThreadState, this_thread
from .core.node cimport FenceNode, OpNode
from .core.outcome cimport Outcome
from .core.scheduler cimport Scheduler
from .core.seams cimport Sink
from .targets cimport Role, make_var

cdef object _NORMAL, _NOTHING, _ZERO, _LAZY_FLAGS, _entered
cdef object _HOST, _FUNCTION
cdef type _OP
cdef long long _BURST
cdef Role _READS, _WRITES, _OVERWRITES, _WAITED_FOR, _CLEARED, _DELETED

cdef class Pusher:
    cdef readonly Scheduler _scheduler
    cdef readonly dict _bulks
    cdef readonly object _router
    cdef object _normal_lane, _remote_lane, _plain_code, _user_code
    cdef bint _check

    cpdef _refuse_in_capture(self, str what)
    cdef FenceNode _new_fence(self, targets, bint for_all, bint for_write)
    @cython.locals(is_coroutine=bint)
    cdef OpNode _new_op(self, str kind, fn, name)
    @cython.locals(op=OpNode)
    cdef OpNode _new_node(self, str kind, fn, name, bint is_coroutine)
    cdef _declare(self, OpNode op, reads, writes, overwrites)
    @cython.locals(is_host=bint)
    cdef _place(self, OpNode op, ctx, priority, prop, requests)
    @cython.locals(thread=ThreadState, bulk=Bulk, handle=Outcome, sink=Sink)
    cdef _submit(self, OpNode op)
    cdef _prepare(self, OpNode op)
    cdef _give_way(self, ThreadState thread)
    cdef _note_site(self, OpNode op)

@cython.locals(claim=Claim)
cdef _gpu_of_targets(list claims)
