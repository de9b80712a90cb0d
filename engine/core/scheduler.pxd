cimport cython

from ..runtime.cpython cimport gc_track, gc_untrack
from .access cimport Use, VarNode, new_var_node
from .counters cimport BackPressure, Counters
from .epochs cimport Epochs
from .failures cimport Failure, UnreportedFailures
from .fences cimport Fence
from .graph cimport DependencyGraph
from .interfaces cimport Executor, Listener, Observer, OpSet, Targets
from .lock cimport Lock, raise_if_any
from .node cimport OpNode, Outcome, RunState
from .phases cimport Phase
from .retirement cimport Retirement
from .scope cimport Scope
from .seeds cimport SeedSequence
from .thread_state cimport ThreadState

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
    cdef bint _has_deleted
    cdef public long long cancelled_before
    cdef public object engine_ref, inline_runner, fence_hook
    cdef public Observer observer
    cdef readonly list nonblocking_threads

    @cython.locals(lock=Lock)
    cpdef bint accept(self, OpNode op, ThreadState thread) except -1
    cdef inline bint must_wait(self, OpNode op, ThreadState thread) except -1
    cpdef bint may_block(self, ThreadState thread) except -1
    cdef inline bint is_refused(self, OpNode op, ThreadState thread) except -1
    cdef inline bint _is_closed_to(self, OpNode op, ThreadState thread) noexcept
    cpdef _link_late(self, OpNode op)
    @cython.locals(thread=ThreadState, targets=Targets, is_cancelled=bint, is_clean_up=bint)
    cdef link(self, OpNode op)
    cdef inline bint _admit(self, OpNode op, ThreadState thread) except -1
    @cython.locals(run=RunState)
    cdef inline SeedSequence _seeds_of(self, OpNode parent)
    cdef _break_cycles(self, OpNode op)
    cpdef _fail_fence(self, OpNode op, Fence fence, Failure failure)
    cpdef inline drain(self)
    @cython.locals(op=OpNode)
    cdef int _drain(self) except -1
    @cython.locals(executor=Executor, causes=tuple)
    cdef inline _dispatch(self, OpNode op)

    cpdef inline start(self, OpNode op)
    cpdef await_completion(self, OpNode op)
    cpdef inline complete(self, OpNode op, Failure failure)
    cpdef launch(self, OpNode op, bint may_release)
    cpdef inline finish(self, OpNode op, Failure failure)
    cpdef finish_unrun(self, OpNode op, Failure failure)
    cpdef inline end(self, OpNode op, Failure failure)
    cdef _set_failure(self, OpNode op, Failure failure)

    @cython.locals(fence=OpNode)
    cpdef clear_all_failures(self, listener)
    @cython.locals(var=VarNode)
    cdef VarNode _new_result_var(self, OpNode op)
    cpdef swap_outcome(self, OpNode op, Outcome outcome)

cpdef inline Scheduler scheduler_of(OpNode op)
cdef inline bint _join_set(OpSet members, OpNode op) except -1
cpdef inline Use deleted_use(Use use)
