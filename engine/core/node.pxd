cimport cython

from ..runtime.cpython cimport gc_track, memory_barrier
from .access cimport AccessMode, Use, VarNode, new_use
from .failures cimport Failure
from .phases cimport Phase
from .scope cimport Scope
from .seeds cimport SeedSequence
from .spec cimport Call, OpSpec, flag, new_call

cdef Phase NEW

cdef class Edge
cdef class OpNode
cdef class Outcome

cdef extern from *:
    OpNode cast_to_node "(void *) Py_NewRef"(object)

cdef bint IS_ATOMIC
cdef Edge _spare
cdef int _spares, _MOST_SPARES

@cython.final
@cython.no_gc
cdef class Edge:
    cdef readonly OpNode successor
    cdef readonly Edge next
    cdef readonly flag at_launch, blocks

@cython.final
@cython.no_gc
cdef class RunState:
    cdef public tuple resources
    cdef readonly Failure failure
    cdef readonly object input_error
    cdef readonly bint is_urgent, cancel_requested
    cdef public bint raised_first
    cdef public OpNode outer
    cdef readonly dict awaiting
    cdef readonly list cancel_listeners
    cdef SeedSequence child_seeds

@cython.final
@cython.no_gc
cdef class BulkSlot:
    cdef readonly object join
    cdef readonly list run
    cdef readonly OpNode next

@cython.no_gc
cdef class OpNode:
    cdef readonly OpSpec spec
    cdef readonly Call call
    cdef readonly object executor, job, targets, group, batch
    cdef readonly BulkSlot bulk
    cdef SeedSequence seeds
    cdef readonly long long seq, generation, seed_index
    cdef readonly int blockers, predecessors
    cdef readonly Use uses
    cdef readonly list kept
    cdef readonly dict listeners
    cdef readonly VarNode result_var
    cdef readonly OpNode older, newer
    cdef readonly Scope scope
    cdef readonly Edge first_edge, last_edge
    cdef readonly Phase phase
    cdef readonly tuple failures
    cdef readonly RunState run
    cdef readonly Outcome outcome

    cdef inline void set_up(self, OpSpec spec) noexcept
    cpdef inline set_call(self, fn, tuple args, context_vars)
    cpdef inline route(self, executor, job)
    cpdef inline join_batch(self, batch)
    cpdef inline int add_use(self, VarNode var, AccessMode mode) except -1
    cpdef inline share_uses(self, Use ordered)
    cpdef inline set_targets(self, targets)
    cpdef keep(self, target)
    cpdef inline attach(self, Outcome outcome)
    cdef inline void move_to(self, Phase phase) noexcept
    @cython.locals(edge=Edge)
    cdef inline int add_edge(self, OpNode successor, bint at_launch) except -1
    cdef inline bint has_last_edge(self, OpNode successor, bint at_launch) noexcept
    cpdef RunState run_state(self)
    cpdef inline Failure own_failure(self)
    @cython.locals(call=Call)
    cpdef inline Call take_call(self)
    @cython.locals(use=Use)
    cpdef list all_uses(self)
    cdef inline void drop_uses(self) noexcept

cdef class Outcome:
    cdef readonly OpNode _node
    cdef readonly object _value
    cdef public object _error, _traceback, _changes
    cdef public OpNode _source
    cdef readonly bint _has_value
    cdef list _inspectors
    cdef object __weakref__

cpdef inline set_result(Outcome outcome, value)
@cython.locals(op=OpNode)
cpdef inline OpNode new_node(OpSpec spec)
cpdef inline OpNode as_node(thing)
@cython.locals(edge=Edge)
cdef inline Edge _new_edge()
cpdef inline void recycle_edge(Edge edge) noexcept
