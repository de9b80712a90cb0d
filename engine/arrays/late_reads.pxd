cimport cython

from ..core.graph cimport DependencyGraph
from ..core.node cimport OpNode
from .claims cimport Claim
from .footprint cimport wide
from .index cimport Index
from .region_set cimport claims_of_op

@cython.final
cdef class WriteLog:
    cdef DependencyGraph _graph
    cdef Index _index
    cdef list _entries, _ops
    cdef dict _writers

    @cython.locals(writers=list, place=Py_ssize_t, later=Py_ssize_t, writer=OpNode)
    cdef order(self, OpNode consumer, Claim claim, OpNode producer)
    cdef clear(self)
    @cython.locals(known=wide, op=OpNode, cursor=OpNode, newer=list, claim=Claim)
    cdef _catch_up(self)

@cython.locals(low=Py_ssize_t, high=Py_ssize_t, middle=Py_ssize_t, op=OpNode)
cdef Py_ssize_t _count_before(list ops, wide seq) except -1
