cimport cython

from .arrays.regions cimport Regions, gpu_of_targets
from .core.bulk cimport Bulk
from .core.node cimport OpNode, Outcome, new_node
from .core.push_site cimport note_push_site
from .core.scheduler cimport Scheduler
from .core.spec cimport OpSpec, new_spec, plain_name
from .core.targets cimport Declaration, make_var
from .core.thread_state cimport ThreadState, this_thread
from .executors.pool cimport ThreadPool
from .runtime.cpython cimport (
    code_of_function,
    copy_of_current_context,
    flags_of_code,
    name_of_function,
    require_stack,
    value_of,
)
from .wait cimport WaitMethods

cdef object _NORMAL, _NOTHING, _ZERO, _ENTERED
cdef object _HOST, _FUNCTION, _PARAM
cdef set _ENTERED_ANY
cdef type _OP
cdef int _LAZY_FLAGS, _COROUTINE_FLAG
cdef long long _BURST
cdef Declaration _READS, _WRITES, _OVERWRITES, _DELETED

cdef class Pusher(WaitMethods):
    cdef readonly object _router, _loops
    cdef readonly dict _bulks
    cdef object _normal
    cdef ThreadPool _pool
    cdef public bint _has_groups, _is_checking
    cdef public object _push_hook

    @cython.locals(flags=int, op=OpNode)
    cdef inline OpNode _new_op(self, str kind, fn, tuple args, name)
    @cython.locals(op=OpNode)
    cdef inline OpNode _new_node(self, str kind, name, bint is_coroutine)
    cdef _join_group(self, OpNode op)
    cdef inline _declare(self, OpNode op, reads, writes, overwrites)
    @cython.locals(is_host=bint)
    cdef inline _place(self, OpNode op, ctx, priority, prop, requests)
    @cython.locals(thread=ThreadState, bulk=Bulk)
    cdef _submit(self, OpNode op)
    cdef inline int _yield_gil(self, ThreadState thread) except -1

@cython.locals(handle=Outcome)
cpdef inline attach_handle(OpNode op)
cdef inline int _refuse_params(tuple args) except -1
cdef int _set_flags(OpSpec spec, is_train, need_grad, no_skip) except -1
