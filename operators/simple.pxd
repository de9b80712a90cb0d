cimport cython

from .buffer cimport Buffer
from .env cimport Env, make_env
from .tensor cimport wrap

cdef object _CPU, _GPU, _WRITE, _TENSOR, _recording, _current_engine

@cython.locals(env=Env, target=Buffer, buffers=list, buffer=Buffer, inputs=tuple)
cpdef call(spec, tuple args, dict kwargs)
@cython.locals(buffers=list, buffer=Buffer)
cpdef list buffers_of(tuple inputs)
@cython.locals(buffer=Buffer)
cdef _infer_dtype(spec, list inputs, Env env)
