cdef extern from "Python.h":
    """
    #define function_code(function) Py_NewRef(PyFunction_GET_CODE(function))
    #define function_name(function) Py_NewRef(((PyFunctionObject *) (function))->func_name)
    #define current_frame() Py_NewRef(PyEval_GetFrame() ? (PyObject *) PyEval_GetFrame() : Py_None)
    #define frame_code(frame) ((PyObject *) PyFrame_GetCode((PyFrameObject *) (frame)))
    #define frame_lasti(frame) PyFrame_GetLasti((PyFrameObject *) (frame))

    static inline int note_referent(PyObject *referent, void *found) {
        *(PyObject **) found = *(PyObject **) found ? Py_None : referent;
        return 0;
    }
    static inline int have_same_sole_referent(PyObject *one, PyObject *other) {
        PyObject *ones = NULL, *others = NULL;
        Py_TYPE(one)->tp_traverse(one, note_referent, &ones);
        Py_TYPE(other)->tp_traverse(other, note_referent, &others);
        return ones && ones != Py_None && ones == others;
    }

    #ifdef _WIN32
    #define spin(flag, ns, grace) ((void) 0)
    #else
    #include <sched.h>
    static inline long long spin_clock(void) {
        struct timespec now;
        clock_gettime(CLOCK_MONOTONIC, &now);
        return now.tv_sec * 1000000000LL + now.tv_nsec;
    }
    static inline void spin(char *flag, long long ns, long long grace) {
        Py_BEGIN_ALLOW_THREADS
        long long end = spin_clock() + ns;
        while (!__atomic_load_n(flag, __ATOMIC_RELAXED) && spin_clock() < end) sched_yield();
        for (end = spin_clock() + grace; spin_clock() < end;) {}
        Py_END_ALLOW_THREADS
    }
    #endif
    """
    bint have_same_sole_referent(object, object)
    void spin(char *, long long, long long)
    object function_code(object)
    object function_name(object)
    object current_frame()
    object frame_code(object)
    int frame_lasti(object)
    object PyContext_CopyCurrent()
    object PyContext_Copy(object)
    int PyErr_CheckSignals() except -1
    int PyContext_Enter(object) except -1
    int PyContext_Exit(object) except -1

cdef bint _IN_C

cpdef code_of_function(function)
cpdef name_of_function(function)
cpdef innermost_frame()
cpdef code_of_frame(frame)
cpdef int last_instruction(frame) noexcept
cpdef copy_of_current_context()
cpdef copy_of(context)
cpdef spin_until_set(bytearray flag, long long ns, long long grace)
cpdef run_signal_handlers()
cpdef bint are_twins(context, other) noexcept
cpdef run_in(context, fn, first, tuple rest)
