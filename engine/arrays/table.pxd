cimport cython

from .footprint cimport Footprint, wide

cdef class Table
cdef Py_ssize_t _LEAST_BUCKETS, _SPARE_BUCKETS
cdef wide _MULTIPLIER

@cython.final
@cython.no_gc
cdef class Entry:
    cdef wide key
    cdef Footprint footprint
    cdef Table table
    cdef Entry previous, next

@cython.no_gc
cdef class Table:
    cdef Py_ssize_t size
    cdef list buckets

    cdef inline Entry chain(self, wide key)
    @cython.locals(entry=Entry)
    cdef Entry insert(self, wide key, Footprint footprint)
    cdef int remove(self, Entry entry) except -1
    cdef inline Py_ssize_t _bucket(self, wide key) except -1
    @cython.locals(bucket=Py_ssize_t)
    cdef inline int _link(self, Entry entry) except -1
    @cython.locals(old=list, entry=Entry, following=Entry)
    cdef _resize(self, Py_ssize_t buckets)
