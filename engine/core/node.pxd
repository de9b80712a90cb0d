cimport cython

from .lineage cimport Lineage
from .outcome cimport Outcome
from .scope cimport Scope

cdef extern from *:
    ctypedef bint flag "unsigned char"

cdef bint _STARTS_BLANK

cdef class OpNode
cdef class Use

@cython.final
@cython.no_gc
cdef class VarNode:
    cdef public object scheduler, name
    cdef public OpNode writer
    cdef public Use readers
    cdef public tuple failures
    cdef public long long version, version_seq, failed_era
    cdef public flag carries_failure, releases_at_launch, deleted, is_result

    cdef set_up(self, scheduler, name, bint carries_failure)
    cpdef tuple failures_in(self, long long era)
    cdef add_reader(self, Use use, OpNode op)
    cdef remove_reader(self, Use use)

@cython.final
@cython.no_gc
cdef class Use:
    cdef public VarNode var
    cdef public Use next, older_reader, newer_reader
    cdef public OpNode op
    cdef public flag reads, writes, is_ordered

@cython.final
@cython.no_gc
cdef class Edge:
    cdef public OpNode successor
    cdef public Edge next
    cdef public flag at_launch

@cython.no_gc
cdef class OpNode:
    cdef public long long priority, seq, era, epoch, lineage_index
    cdef public int lasti, blockers, predecessors
    cdef public flag is_async, is_train, need_grad, no_skip, is_captured, forwards_writes
    cdef public flag queued, urgent, in_function, raised_first
    cdef public flag launched, ended, done, retired, cancel_requested
    cdef public Edge first_edge, last_edge
    cdef public Use uses
    cdef public OpNode older, newer, next_in_bulk, outer
    cdef public object scheduler, name, code, fn, context_vars, ctx, lane, job, bulk, bulk_run, domain
    cdef public object failure, input_error, group, replay
    cdef public str kind, state
    cdef public Outcome outcome
    cdef public tuple args, resources, failures
    cdef public list claims, targets, leaders, waiters, callbacks, cancel_callbacks, awaiting
    cdef public VarNode result_var
    cdef public Scope scope
    cdef public Lineage lineage, offspring

    @cython.locals(use=Use)
    cpdef list variables(self)
    cdef set_up(self, scheduler, str kind, name)
    @cython.locals(use=Use)
    cpdef add_use(self, VarNode var, bint reads, bint writes)
    cpdef drop_uses(self)
    @cython.locals(edge=Edge)
    cdef append_edge(self, OpNode successor, bint at_launch)
    @cython.locals(edge=Edge, previous=Edge)
    cdef remove_edge(self, OpNode successor)

@cython.final
@cython.no_gc
cdef class FenceNode(OpNode):
    cdef public flag for_all, for_write
    cdef public Py_ssize_t launched_ops, members
    cdef public dict watched, met
    cdef public Scope watched_scope

    cpdef meet(self, tuple failures)
