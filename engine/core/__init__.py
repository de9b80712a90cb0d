"""The graph of ops and variables, and the scheduler that drives it."""

from . import node

COMPILED: bool = not node.__file__.endswith((".py", ".pyc"))
