cimport cython

from .interpreter cimport are_twins
from .node cimport Edge, FenceNode, OpNode, Use, VarNode

@cython.final
cdef class Graph:
    cdef public long long pushes, era
    cdef public OpNode newest
    cdef list unblocked
    cdef bint has_seen_failure

    @cython.locals(use=Use, var=VarNode)
    cdef link(self, OpNode op)
    @cython.locals(var=VarNode, reader=Use)
    cdef link_fence(self, FenceNode fence)
    @cython.locals(op=OpNode)
    cdef withdraw(self, FenceNode fence)
    @cython.locals(use=Use, failures=tuple)
    cdef tuple input_failures(self, OpNode op)
    @cython.locals(reader=Use)
    cdef follow(self, OpNode op, VarNode var, bint writes, long long since)
    cdef order(self, OpNode op, OpNode other)
    cdef put_after(self, OpNode op, OpNode before, VarNode var)
    cdef leave_launch(self, OpNode op, FenceNode launch)
    cdef add_reader(self, OpNode op, VarNode var)
    @cython.locals(use=Use)
    cdef bint may_heal(self, OpNode op) except -1
    @cython.locals(edge=Edge)
    cdef launch(self, OpNode op)
    @cython.locals(use=Use, edge=Edge, successor=OpNode)
    cdef retire(self, OpNode op)
    cdef unblock(self, OpNode op)

    cdef _enlist(self, OpNode op)
    cdef _delist(self, OpNode op)
    cdef _link_write(self, OpNode op, VarNode var)
    @cython.locals(at_launch=bint, last=Edge)
    cdef _add_edge(self, OpNode before, OpNode after, VarNode var)
    cdef list _watch(self, FenceNode fence, OpNode op)
    @cython.locals(var=VarNode)
    cdef _observe(self, FenceNode fence, OpNode op)
    @cython.locals(var=VarNode)
    cdef _publish(self, OpNode op, Use use)

cdef _share_context(OpNode op, OpNode older)
