cimport cython

from .access cimport AccessMode, Use, VarNode, recycle_use
from .fences cimport Fence, ops_up_to
from .fifo cimport Fifo
from .interfaces cimport Job
from .node cimport Edge, OpNode, as_node, new_node, recycle_edge
from .phases cimport Phase
from .spec cimport new_spec

cdef Phase BLOCKED

@cython.final
cdef class DependencyGraph:
    cdef readonly long long pushes, size, generation
    cdef readonly OpNode newest
    cdef readonly Fifo unblocked
    cdef bint _has_seen_failure

    @cython.locals(use=Use, var=VarNode)
    cdef link(self, OpNode op)
    @cython.locals(var=VarNode, access=Use)
    cdef link_fence(self, Fence fence)
    @cython.locals(before=int)
    cdef follow(self, OpNode op, VarNode var, AccessMode mode, long long since)
    @cython.locals(use=Use, count=int)
    cdef limit_readers(self, VarNode var)
    @cython.locals(join=OpNode)
    cdef _join_readers(self, VarNode var)
    cdef inline put_after(self, OpNode op, OpNode before, VarNode var)
    cdef order(self, OpNode op, OpNode other)
    cpdef add_reader(self, OpNode op, VarNode var)
    cdef withdraw(self, Fence fence)
    @cython.locals(use=Use, failures=tuple)
    cdef inline tuple input_failures(self, OpNode op)
    @cython.locals(use=Use)
    cdef bint writes_failed_variable(self, OpNode op) except -1
    @cython.locals(edge=Edge)
    cdef launch(self, OpNode op)
    @cython.locals(use=Use, edge=Edge, successor=OpNode)
    cdef inline retire(self, OpNode op)
    cdef inline int unblock(self, OpNode op) except -1

    cdef inline int _append(self, OpNode op) except -1
    cdef inline void _unlink(self, OpNode op) noexcept
    @cython.locals(access=Use, other=OpNode)
    cdef inline int _follow(
        self, OpNode op, VarNode var, AccessMode mode, long long since, VarNode through
    ) except -1
    @cython.locals(at_launch=bint)
    cdef inline int _add_edge(self, OpNode before, OpNode after, VarNode var) except -1
    cdef list _watch(self, Fence fence, OpNode op)

cpdef OpNode new_join(owner)
@cython.locals(first=Job, second=Job)
cdef bint _is_released_at_launch(OpNode before, OpNode after, VarNode var) except -1
cdef int _add_leader(Job job, OpNode leader) except -1
@cython.locals(fence=Fence)
cdef Fence _fence_after(OpNode reader, VarNode var)
@cython.locals(edge=Edge, previous=Edge, following=Fence)
cdef _remove_edge(OpNode op, Fence fence)
@cython.locals(var=VarNode)
cdef _read_failures(Fence fence, OpNode op)
@cython.locals(var=VarNode)
cdef inline _publish_write(OpNode op, Use use)
cpdef bint clears_failure(OpNode op, AccessMode mode) except -1
