cimport cython

from ..core.thread_state cimport ThreadState
from ..runtime.gil_sampler cimport (
    samples_held,
    samples_recording,
    samples_taken,
    set_recording,
    start_sampling,
    stop_sampling,
)
from .records cimport Record

@cython.final
cdef class _ThreadCounts:
    cdef long long held, recording, held_at, recording_at

@cython.final
cdef class GilMeter:
    cdef dict _threads, _pooled
    cdef long long _samples, _nanoseconds

    cdef void enter(self) noexcept
    cdef void leave(self) noexcept
    @cython.locals(counts=_ThreadCounts, held=cython.longlong, recording=cython.longlong)
    cdef count_outside_ops(self, ThreadState thread)
    cdef started(self, Record record, ThreadState thread)
    @cython.locals(counts=_ThreadCounts)
    cdef finished(self, Record record, ThreadState thread)
    @cython.locals(op=Record, sums=list)
    cpdef pool(self, list ops)
    @cython.locals(share=double)
    cpdef long long held_by(self, Record op)
    @cython.locals(counts=_ThreadCounts)
    cpdef dict outside_ops(self)

@cython.locals(length=cython.longlong, size=int)
cdef int _size_class(Record op) noexcept
