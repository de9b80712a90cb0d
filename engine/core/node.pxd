cimport cython

from ..runtime.cpython cimport gc_track, memory_barrier
from .access cimport Access, AccessMode, History
from .failures cimport Failure
from .phases cimport Phase
from .scope cimport Scope
from .seeds cimport SeedSequence
from .spec cimport Call, OpSpec, flag, new_call

cdef Phase NEW

cdef class OpNode
cdef class Outcome

@cython.final
@cython.no_gc
cdef class VarNode(History):
    cdef readonly object owner, name
    cdef readonly tuple failures
    cdef readonly long long version, version_seq, failed_generation
    cdef readonly flag carries_failure, is_on_host, is_result, deleted

    cpdef tuple failures_in(self, long long generation)

@cython.final
@cython.no_gc
cdef class Use(Access):
    cdef readonly VarNode var
    cdef public Use next
    cdef public flag is_ordered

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

    @cython.final
    cdef void set_up(self, OpSpec spec) noexcept
    cpdef set_call(self, fn, tuple args, context_vars)
    cpdef route(self, executor, job)
    cpdef join_batch(self, batch)
    @cython.locals(use=Use)
    cpdef int add_use(self, VarNode var, AccessMode mode) except -1
    cpdef share_uses(self, Use ordered)
    cpdef set_targets(self, targets)
    cpdef keep(self, target)
    cpdef attach(self, Outcome outcome)
    @cython.final
    cdef void move_to(self, Phase phase) noexcept
    @cython.final
    @cython.locals(edge=Edge)
    cdef int add_edge(self, OpNode successor, bint at_launch) except -1
    cpdef RunState run_state(self)
    cpdef Failure own_failure(self)
    @cython.locals(call=Call)
    cpdef Call take_call(self)
    @cython.locals(use=Use)
    cpdef list all_uses(self)
    @cython.final
    cdef void drop_uses(self) noexcept

cdef class Outcome:
    cdef readonly OpNode _node
    cdef readonly object _value
    cdef public object _error, _traceback
    cdef readonly bint _has_value
    cdef list _inspectors
    cdef object __weakref__

cpdef set_result(Outcome outcome, value)
@cython.locals(var=VarNode)
cpdef VarNode new_var_node(owner, name, bint carries_failure)
@cython.locals(op=OpNode)
cpdef OpNode new_node(OpSpec spec)
