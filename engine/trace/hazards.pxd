cimport cython

from ..arrays.footprint cimport Footprint
from ..arrays.index cimport Index
from ..arrays.overlap cimport overlaps
from ..arrays.table cimport Entry
from ..core.access cimport AccessMode, History, Use, VarNode
from .records cimport MemoryAccess, Record

cdef Py_ssize_t _MOST_STEPS, _WIDE, _FEW, _ALL, _ALLOWANCE_PER_OP

@cython.final
@cython.no_gc
cdef class Target(Footprint):
    cdef object slice
    cdef object name, number, lifetime
    cdef History history
    cdef Entry as_read, as_written
    cdef readonly long long ended
    cdef Py_ssize_t readers
    cdef dict neighbours

    cdef record(self, AccessMode mode, ident)

@cython.final
cdef class Hazards:
    cdef readonly Py_ssize_t incomplete
    cdef object _numbers
    cdef Py_ssize_t _steps, _allowance
    cdef bint _is_cut_short
    cdef list _log
    cdef dict _variables, _regions, _stands_for
    cdef Index _read, _written

    cpdef list add(self, Record record, ident)
    cdef bint _can_list(self, Py_ssize_t width) noexcept
    @cython.locals(var=VarNode, target=Target, mode=AccessMode)
    cdef _follow_variables(self, Record record, ident, list edges)
    @cython.locals(earlier=Use, newer=Py_ssize_t)
    cdef Py_ssize_t _most_to_follow(self, Target target, AccessMode mode, Py_ssize_t since) except -1
    cdef Target _new_target(self, VarNode var)
    @cython.locals(mode=AccessMode, own=Target, other=Target, since=Py_ssize_t, is_replaced=bint)
    cdef _follow_memory(self, Record record, MemoryAccess access, ident, list edges)
    @cython.locals(one=Target)
    cdef list _search(self, Target own, AccessMode mode)
    cdef _record(self, Target own, AccessMode mode, ident, long long ended)
    cdef _forget(self, Target region)
    @cython.locals(target=Target)
    cpdef close(self)

cdef list _writes_first(tuple accesses)
cdef tuple _key(Footprint footprint)
cdef bint _is_gone(Target region, Record record) except -1
@cython.locals(earlier=Use)
cdef _follow(Target target, ident, AccessMode mode, Py_ssize_t since, Py_ssize_t most, Target named, list edges)
