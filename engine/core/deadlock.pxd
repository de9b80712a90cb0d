cimport cython

from .node cimport Edge, FenceNode, OpNode

@cython.locals(op=OpNode, cursor=OpNode, edge=Edge, missing=Py_ssize_t, reached=dict)
cdef list _with_ancestors(list ops, dict found)

@cython.locals(other=OpNode, awaited=OpNode)
cdef list _needs_besides_edges(OpNode op)
