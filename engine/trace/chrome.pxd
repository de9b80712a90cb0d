cimport cython

from .gil_meter cimport GilMeter
from .hazards cimport Hazards
from .records cimport Record

cdef long long _SHORTEST_NS

@cython.final
cdef class _Writer:
    cdef object _recorders, _thread_names, _quote, _site, _tracks, _dropped
    cdef GilMeter _meter
    cdef long long _zero, _now
    cdef list _records, _waits, _notes, _ops, _extents, _arrows
    cdef dict _ids, _placed

    @cython.locals(start=cython.longlong, end=cython.longlong)
    cdef tuple _extent(self, Record op)
    cdef _thread(self, thread)
    cdef _place_slices(self)
    cdef _place(self, item, start, end)
    cdef str _time(self, long long nanoseconds)
    cdef str _ctx(self, Record op)
    cdef str _whose(self, thread, Record op)
    @cython.locals(args=str, held=cython.longlong)
    cdef str _op(self, Record op, Py_ssize_t ident, Py_ssize_t engine, list edges)
    cdef str _slice(self, item, str category, long long start, long long end, str args)

@cython.locals(size=cython.longlong)
cdef str _microseconds(long long nanoseconds)
cdef _lane(Record op)
