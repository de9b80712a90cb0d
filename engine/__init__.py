"""When an op runs: variables, ops, scheduling and failures."""

from .core import COMPILED
from .core.errors import DeadlockError, DependencyError
from .core.op import Op
from .core.op_context import OpContext
from .current import current_engine, current_op, set_default_engine
from .engine import Engine
from .group import Group
from .marks import In, InOut, Out
from .replay import Graph
from .scripts import clear_failure, copy, wait
from .settings import FnProperty
from .targets import Var
from .task import Task, task
from .trace.notes import counter, mark, span

__all__ = [
    "COMPILED",
    "DeadlockError",
    "DependencyError",
    "Engine",
    "FnProperty",
    "Graph",
    "Group",
    "Op",
    "OpContext",
    "Var",
    "In",
    "InOut",
    "Out",
    "Task",
    "clear_failure",
    "copy",
    "current_engine",
    "current_op",
    "set_default_engine",
    "task",
    "wait",
    "counter",
    "mark",
    "span",
]
