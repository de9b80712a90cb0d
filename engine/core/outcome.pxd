cdef class Outcome:
    cdef public object _node, _value, _error, _traceback
    cdef object __weakref__

    cdef _attach(self, node)
