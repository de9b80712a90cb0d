cimport cython

from ..runtime.cpython cimport gc_track, gc_untrack
from .counters cimport BackPressure, Counters
from .epochs cimport Epochs
from .failures cimport Failure, UnreportedFailures
from .fences cimport Fence
from .graph cimport DependencyGraph
from .interfaces cimport Executor, Listener, Observer, OpSet, Targets
from .lock cimport Lock, ThreadState, raise_if_any
from .node cimport OpNode, Outcome, RunState, Use, VarNode, new_var_node
from .phases cimport Phase
from .retirement cimport Retirement
from .scope cimport Scope
from .seeds cimport SeedSequence

cdef Phase QUEUED, IN_FUNCTION, NOT_RUN, ENDED

@cython.final
cdef class Scheduler:
    cdef readonly Lock lock
    cdef readonly DependencyGraph graph
    cdef readonly Epochs epochs
    cdef readonly UnreportedFailures unreported
    cdef readonly Counters counters
    cdef readonly BackPressure back_pressure
    cdef readonly Retirement retirement
    cdef SeedSequence _seeds
    cdef public bint closing, closed
    cdef readonly bint cancelling
    cdef public long long cancelled_before
    cdef public object engine_ref, inline_runner, fence_hook
    cdef public Observer observer
    cdef readonly list nonblocking_threads

    @cython.locals(lock=Lock)
    cpdef bint accept(self, OpNode op, ThreadState thread) except -1
    cdef bint must_wait(self, OpNode op, ThreadState thread) except -1
    cdef bint may_block(self, ThreadState thread) except -1
    cdef bint is_refused(self, OpNode op, ThreadState thread) except -1
    cdef bint _is_closed_to(self, OpNode op, ThreadState thread) noexcept
    cpdef _link_late(self, OpNode op)
    @cython.locals(thread=ThreadState, targets=Targets, is_cancelled=bint, is_clean_up=bint)
    cdef link(self, OpNode op)
    cdef bint _admit(self, OpNode op, ThreadState thread) except -1
    @cython.locals(run=RunState)
    cdef SeedSequence _seeds_of(self, OpNode parent)
    cdef _break_cycles(self, OpNode op)
    cpdef _fail_fence(self, OpNode op, Fence fence, Failure failure)
    @cython.locals(op=OpNode, unblocked=list)
    cpdef drain(self)
    @cython.locals(executor=Executor, causes=tuple)
    cdef _dispatch(self, OpNode op)

    cpdef start(self, OpNode op)
    cpdef await_completion(self, OpNode op)
    cpdef complete(self, OpNode op, Failure failure)
    cpdef launch(self, OpNode op, bint may_release)
    cpdef finish(self, OpNode op, Failure failure)
    cpdef finish_unrun(self, OpNode op, Failure failure)
    cpdef end(self, OpNode op, Failure failure)
    cdef _set_failure(self, OpNode op, Failure failure)

    @cython.locals(fence=OpNode)
    cpdef clear_all_failures(self, listener)
    @cython.locals(var=VarNode)
    cdef VarNode _new_result_var(self, OpNode op)
    cpdef swap_outcome(self, OpNode op, Outcome outcome)

cpdef Scheduler scheduler_of(OpNode op)
cdef bint _join_set(OpSet members, OpNode op) except -1
cpdef Use deleted_use(Use use)
