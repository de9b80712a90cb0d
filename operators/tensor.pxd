cpdef wrap(buffer)
