cimport cython

from .epochs cimport Epochs
from .node cimport Edge, OpNode

@cython.locals(op=OpNode, cursor=OpNode, edge=Edge, missing=Py_ssize_t, reached=dict)
cdef list _with_ancestors(list ops, dict found)
cdef list _fences_over(Epochs epochs, OpNode op)
