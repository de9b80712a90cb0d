"""Decides when each op runs. This package has the variables, ops, scheduler and failures."""

from .core.errors import DeadlockError, DependencyError
from .core.targets import Var
from .dask.get import dask_get
from .engine import Engine, current_engine, set_default_engine
from .executors.op_context import OpContext, current_op
from .graph import CompiledGraph, Graph
from .group import Group
from .native.kernel import Kernel
from .op import Op
from .params import param
from .runtime.cpython import COMPILED
from .settings import FnProperty
from .tasks.marks import In, InOut, Out, Sum
from .tasks.scripts import clear_failure, copy, wait
from .tasks.task import Task, task
from .trace.notes import counter, mark, span

__all__ = [
    "COMPILED",
    "CompiledGraph",
    "DeadlockError",
    "DependencyError",
    "Engine",
    "FnProperty",
    "Graph",
    "Group",
    "In",
    "InOut",
    "Kernel",
    "Op",
    "OpContext",
    "Out",
    "Sum",
    "Task",
    "Var",
    "clear_failure",
    "copy",
    "counter",
    "current_engine",
    "current_op",
    "dask_get",
    "mark",
    "param",
    "set_default_engine",
    "span",
    "task",
    "wait",
]
