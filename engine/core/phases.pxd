cimport cython

@cython.final
cdef class Phase:
    cdef readonly str name, state
    cdef readonly bint is_pending, is_running, is_done, is_captured, is_queued, is_in_function
    cdef readonly bint is_in_flight, is_launched, has_ended, is_retired
