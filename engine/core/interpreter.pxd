cdef extern from "Python.h":
    """
    #define function_code(function) Py_NewRef(PyFunction_GET_CODE(function))
    #define function_name(function) Py_NewRef(((PyFunctionObject *) (function))->func_name)
    #define current_frame() Py_NewRef(PyEval_GetFrame() ? (PyObject *) PyEval_GetFrame() : Py_None)
    #define frame_code(frame) ((PyObject *) PyFrame_GetCode((PyFrameObject *) (frame)))
    #define frame_lasti(frame) PyFrame_GetLasti((PyFrameObject *) (frame))
    """
    object function_code(object)
    object function_name(object)
    object current_frame()
    object frame_code(object)
    int frame_lasti(object)
    object PyContext_CopyCurrent()
    object PyContext_Copy(object)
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
cpdef run_in(context, fn, first, tuple rest)
