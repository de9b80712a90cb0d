from ..runtime.cpython cimport code_of_frame, innermost_frame, last_instruction
from .lock cimport ThreadState
from .spec cimport OpSpec

cpdef inline note_push_site(OpSpec spec, ThreadState thread)
