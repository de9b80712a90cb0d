cimport cython

@cython.final
cdef class AccessMode:
    cdef readonly str keyword
    cdef readonly bint reads, writes

@cython.no_gc
cdef class Access:
    cdef readonly AccessMode mode
    cdef readonly object user
    cdef readonly Access older, newer

@cython.no_gc
cdef class History:
    cdef readonly Access writer, readers

    cpdef Access conflicts(self, AccessMode mode)
    cpdef last_writer(self)
    @cython.final
    cdef void add(self, Access access, user) noexcept
    @cython.locals(access=Access)
    cpdef record(self, AccessMode mode, user)
    @cython.final
    cdef void remove(self, Access access) noexcept
    @cython.locals(access=Access)
    cpdef void clear(self) noexcept
