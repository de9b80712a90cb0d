"""Compiled graphs, with parameters and native kernels."""

import random

import numpy as np

from tests.engine.compiled.test_random_programs import run_program
from tests.soak.compiled.graphs import RandomGraph
from tests.support import TIMEOUT


def mixed_graphs(engine, rng, ledger):
    """Launches of Python and C steps fail and are cancelled, between plain pushes and replays."""

    def has_failed(op):
        error = op.exception(TIMEOUT)
        if error is not None and "the result 4" not in str(error):
            ledger.report(error)
        return error is not None

    oracle, data, expected = run_program(engine, rng)
    for op, state in expected:
        assert state == "cancelled" or has_failed(op) == (state != "done")
        assert op.state == state
        ledger.count("launches with parameters", state == "done")
        ledger.count("launches that failed", state == "failed")
        ledger.count("launches that were cancelled", state == "cancelled")
    for array, row, column in np.ndindex(oracle.data.shape):
        item = data[array][row, column : column + 1]
        is_failed = has_failed(engine.fence(item, write=True))
        assert is_failed == oracle.failed[array, row, column]
        assert is_failed or item[0] == oracle.data[array, row, column]


def native_graphs(engine, rng, ledger):
    # Endless new graphs would slowly fill the engine's cache of layouts, which looks like a leak.
    own_rng = random.Random(rng.randrange(16))
    graph = RandomGraph(engine, own_rng, own_rng.choice([3, 20, 50]))
    is_native = "no step takes the GIL" in graph.compiled.describe()
    # A trace of a long launch would take enough memory to hide a leak.
    most_times = 1 + 1_000_000 // graph.cost if is_native and not ledger.is_traced else 2
    for _ in range(3):
        graph.launch(rng.randint(1, most_times), rng.randrange(2**62))
    graph.check()
    ledger.count("launches with parameters", 3)
    ledger.count("native steps", graph.count_runs() * is_native)
