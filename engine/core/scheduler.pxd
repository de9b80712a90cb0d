cimport cython

from .bulk cimport Bulk
from .collector cimport hide, reveal
from .epochs cimport Epochs
from .failures cimport Failure, Ledger
from .graph cimport Graph
from .interpreter cimport copy_of
from .lineage cimport Lineage
from .lock cimport Lock, ThreadState
from .node cimport FenceNode, OpNode, Use, VarNode
from .scope cimport Scope
from .seams cimport Lane, Observer, Resolver, Sink, Waiter
from .tally cimport Tally

cdef class Scheduler(Sink):
    cdef public Lock lock
    cdef public Graph graph
    cdef public Ledger ledger
    cdef public Lineage lineage
    cdef public Lane host_lane, fence_lane
    cdef public Resolver resolver
    cdef public Observer observer
    cdef public object front
    cdef public Epochs epochs
    cdef public Tally tally
    cdef public bint closing, closed, cancelling, has_groups, has_captures
    cdef public list loop_threads

    cpdef bint accept(self, OpNode op, ThreadState thread) except -1
    cdef bint must_wait(self, OpNode op, ThreadState thread) except -1
    @cython.locals(use=Use)
    cpdef check(self, OpNode op, ThreadState thread)
    @cython.locals(fence=FenceNode, cancelled=bint)
    cdef link(self, OpNode op, ThreadState thread)
    @cython.locals(bulk=Bulk)
    cdef bint _admit(self, OpNode op, ThreadState thread) except -1
    cdef Lineage _lineage_of(self, OpNode parent)
    @cython.locals(op=OpNode, unblocked=list)
    cpdef settle(self, ThreadState thread)
    @cython.locals(lane=Lane)
    cdef _dispatch(self, OpNode op, ThreadState thread)

    cdef tuple _input_failures(self, OpNode op)

    cpdef start(self, OpNode op)
    cpdef conclude(self, OpNode op, Failure failure, ThreadState thread)
    cpdef launch(self, OpNode op, ThreadState thread)
    cpdef finish(self, OpNode op, Failure failure, ThreadState thread)
    cpdef fail(self, OpNode op, Failure failure)

    @cython.locals(scope=Scope)
    cpdef retire(self, OpNode op, ThreadState thread)
    cdef _judge(self, OpNode op)
    cdef _judge_fence(self, FenceNode fence)
    @cython.locals(waiter=Waiter)
    cdef _announce(self, OpNode op, ThreadState thread)
    cdef bint _is_users(self, OpNode op) except -1

    @cython.locals(scope=Scope)
    cpdef queue_callbacks(self, OpNode op, list callbacks, ThreadState thread)
    cpdef call_off(self, OpNode op, ThreadState thread)
