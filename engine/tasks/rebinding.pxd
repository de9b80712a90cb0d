cimport cython

from ..arrays.attributes cimport Storage, storage_of
from ..arrays.kinds cimport is_value
from ..arrays.parts cimport Visit
from ..core.spec cimport OpSpec
from ..runtime.cpython cimport class_defines

cdef object _ABSENT

@cython.locals(visit=Visit)
cpdef check_not_rebound(list visits, OpSpec spec, set warned)
@cython.locals(now=dict, storage=Storage)
cpdef first_rebound(thing, dict before, bint is_strict)
cdef bint _changes_by_itself(Visit visit) except -1
