cimport cython

@cython.final
cdef class Heap:
    cdef double[::1] _keys
    cdef long long[::1] _items
    cdef list _pairs
    cdef Py_ssize_t size
    cdef double least

    @cython.locals(at=Py_ssize_t, parent=Py_ssize_t)
    cdef int push(self, double key, long long item) except -1
    @cython.locals(at=Py_ssize_t, child=Py_ssize_t, key=double, item="long long", first="long long")
    cdef Py_ssize_t pop(self) except -1
    cdef bint _is_before(self, Py_ssize_t at, double key, long long item) noexcept
