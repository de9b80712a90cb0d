from ..runtime.cpython cimport code_of_frame, innermost_frame, last_instruction
from .spec cimport OpSpec
from .thread_state cimport ThreadState

cpdef inline note_push_site(OpSpec spec, ThreadState thread)
