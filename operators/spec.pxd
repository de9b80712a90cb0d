from .env cimport make_env

cdef object _NO_KEYWORDS
