cimport cython

from ..core.node cimport OpNode, Outcome
from ..core.thread_state cimport ThreadState
from ..executors.op_context cimport OpContext
from ..replay.plan cimport Step
from ..runtime.cpython cimport call_in, copy_of_context, run_in
from ..tasks.binding cimport CallBinding
from ..tasks.definition cimport finished_op

cdef object _COROUTINE

@cython.final
cdef class PythonStep:
    cdef Step source
    cdef object fn, context_vars, groups
    cdef bint is_plain
    cdef tuple args
    cdef CallBinding task
    cdef public bint result_is_used
    cdef public long long first_draw

@cython.no_gc
cdef class StepContext(OpContext):
    cdef PythonStep _step
    cdef tuple _resources
    cdef list _listeners

@cython.final
cdef class Plan:
    cdef readonly list steps, python_steps
    cdef readonly dict places
    cdef readonly long long draws

@cython.final
cdef class Run:
    cdef readonly Plan plan
    cdef readonly OpNode op
    cdef readonly long long times
    cdef readonly dict values
    cdef readonly list failures
    cdef object _groups
    cdef dict _results

    @cython.locals(step=PythonStep, op_ctx=StepContext, args=tuple)
    cpdef call(self, Py_ssize_t index, long long repeat, ThreadState thread)
    cdef tuple _resources_for(self, PythonStep step, repeat)

@cython.locals(task=CallBinding, outer=OpNode)
cdef _call_task(PythonStep step, context, tuple args, ThreadState thread)
