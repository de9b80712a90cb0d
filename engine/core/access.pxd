cimport cython

cdef class Use
cdef class VarNode

cdef bint IS_ATOMIC
cdef Use _spare
cdef int _spares, _MOST_SPARES

@cython.final
cdef class AccessMode:
    cdef readonly str keyword
    cdef readonly bint reads, writes, changes, clears

@cython.final
@cython.no_gc
cdef class Use:
    cdef readonly AccessMode mode
    cdef readonly object user
    cdef readonly Use older, newer
    cdef readonly VarNode var
    cdef public Use next
    cdef public bint is_ordered

@cython.no_gc
cdef class History:
    cdef readonly Use writer, readers

    cpdef inline Use conflicts(self, AccessMode mode)
    cpdef inline last_writer(self)
    cdef inline void add(self, Use use, user) noexcept
    @cython.locals(use=Use)
    cpdef record(self, AccessMode mode, user)
    cdef inline void remove(self, Use use) noexcept
    @cython.locals(use=Use)
    cpdef inline void clear_readers(self) noexcept
    cdef inline void clear_writer(self) noexcept
    cpdef inline void clear(self) noexcept

@cython.final
@cython.no_gc
cdef class VarNode(History):
    cdef readonly object owner, name
    cdef readonly tuple failures
    cdef readonly long long version, version_seq, failed_generation
    cdef readonly bint carries_failure, is_result, is_internal, deleted
    cdef public bint is_on_host

    cpdef tuple failures_in(self, long long generation)

@cython.locals(var=VarNode)
cpdef inline VarNode new_var_node(owner, name, bint carries_failure)
@cython.locals(var=VarNode)
cpdef VarNode new_internal_var(owner, name, bint carries_failure=*)
@cython.locals(use=Use)
cpdef inline Use new_use(VarNode var, AccessMode mode, Use following)
cpdef inline void recycle_use(Use use) noexcept
