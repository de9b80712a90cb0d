cimport cython

from .epochs cimport AllFence, Epochs
from .fences cimport BatchFence, Fence
from .graph cimport DependencyGraph
from .groups cimport GroupState
from .node cimport Edge, OpNode
from .scope cimport Scope
from .waiter cimport Waiter

@cython.final
cdef class Budget:
    cdef long long steps

    cdef bint spend(self, long long steps) noexcept

@cython.locals(op=OpNode, fresh=list, widest=cython.longlong)
cdef dict _search_upstream(DependencyGraph graph, OpNode target, Budget budget)
@cython.locals(op=OpNode, cursor=OpNode, edge=Edge, missing=Py_ssize_t, reached=dict)
cdef list _with_ancestors(list ops, dict found, Budget budget)
@cython.locals(steps=cython.longlong, budget=Budget)
cdef dict _upstream_unless_apart(Epochs epochs, list sources, OpNode target)
@cython.locals(fresh=list, seen=set)
cdef bint _leads_to(Epochs epochs, list sources, OpNode target, Budget budget) except -1
@cython.locals(edge=Edge)
cdef _add_dependants(OpNode op, list fresh, Budget budget)
