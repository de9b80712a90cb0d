"""Lists the programs, and the features that each one counts.

A program is called with the current engine, a random generator and a ledger. It has its data to
itself, checks its results against an oracle, and leaves none of its ops unfinished.
"""

import contextvars
import importlib.util
import shutil

from tests.engine.compiled import kernels
from tests.soak.compiled.graphs import library
from tests.soak.programs.displays import progress
from tests.soak.programs.graphs import mixed_graphs, native_graphs
from tests.soak.programs.jobs import dask_graphs, executor
from tests.soak.programs.objects import methods, objects
from tests.soak.programs.values import reductions, values

PROGRAMS = {
    objects: ["calls with objects", "calls with field marks"],
    methods: ["calls of methods"],
    values: ["calls with several results", "changed results"],
    reductions: ["reductions", "reductions by de.Sum"],
    mixed_graphs: ["launches that failed", "launches that were cancelled"],
    native_graphs: ["launches with parameters", "native steps"],
    executor: ["executor jobs"],
    dask_graphs: ["Dask tasks"],
    progress: ["progress bars", "progress bars redrawn"],
}


def load_available():
    """Return the programs that can run here, and load them before a fork can interrupt that."""
    available = list(PROGRAMS)
    if importlib.util.find_spec("dask"):
        importlib.import_module("dask.delayed")
    else:
        available.remove(dask_graphs)
    if shutil.which("cc"):
        kernels.library()
        library()
    else:
        available.remove(mixed_graphs)
        available.remove(native_graphs)
    return available


def run_program(program, engine, rng, ledger):
    with engine.activate():
        program(engine, rng, ledger)


def run_apart(fn, *args):
    """Without the GIL, a thread that an op adds to a pool would inherit that op's groups."""
    return contextvars.Context().run(fn, *args)
