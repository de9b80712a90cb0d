"""When an op runs: variables, ops, scheduling and failures."""

from .core import COMPILED
from .core.errors import DeadlockError, DependencyError
from .core.op import Op
from .core.op_context import OpContext
from .engine import Engine
from .settings import FnProperty
from .targets import Var

__all__ = [
    "COMPILED",
    "DeadlockError",
    "DependencyError",
    "Engine",
    "FnProperty",
    "Op",
    "OpContext",
    "Var",
]
