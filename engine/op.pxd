# Op is a Python class, so that it can be generic.

from .core.node cimport OpNode
from .core.scheduler cimport scheduler_of

cdef bint _is_stranded(OpNode node) except -1
