import numpy as np
import pytest

import depengine as de
from tests import probes
from tests.engine.values.programs import make_program, push, run_in_order
from tests.support import TIMEOUT, Boom


def outcome(op):
    error = op.exception(TIMEOUT)
    assert error is None or isinstance(error, (Boom, de.DependencyError))
    return op.result() if error is None else "failed"


@pytest.mark.parametrize("failure_rate", [0, 0.06])
def test_programs_equal_the_oracle(make_engine, mode, failure_rate):
    for seed in range(150 if mode == "shuffle" else 40):
        steps, memory, expected = make_program(seed, failure_rate), np.arange(24), np.arange(24)
        failed, arrays, numbers, masks = run_in_order(steps, expected)
        engine = make_engine(2, mode=mode, seed=seed)
        with engine.activate():
            array_ops, number_ops = push(steps, memory)
            probes.check_invariants(engine)
            assert [outcome(op) for op in number_ops] == numbers, seed
            found = [engine.fence(memory[at : at + 1]).exception(TIMEOUT) for at in range(24)]
            engine.fence().exception(TIMEOUT)
        assert [error is not None for error in found] == list(failed), seed
        assert (memory == expected)[~failed].all(), seed
        for op, array, mask in zip(array_ops, arrays, masks, strict=True):
            if array is None:
                assert outcome(op) == "failed", seed
            else:
                assert (outcome(op) == array)[~mask].all(), seed
        engine.close()


def test_waits_between_the_pushes_leave_some_results_known(make_engine):
    """The engine then mixes the two ways in which it orders a change."""
    for seed in range(150):
        steps, memory, expected = make_program(seed, 0, 40), np.arange(24), np.arange(24)
        numbers = run_in_order(steps, expected)[2]
        with de.Engine(2, mode="shuffle", seed=seed, max_pending=4 + seed % 16):
            number_ops = push(steps, memory)[1]
        assert [op.result() for op in number_ops] == numbers, seed
        assert (memory == expected).all(), seed


@pytest.mark.parametrize("compiles", [False, True])
def test_graphs_equal_the_oracle(make_engine, mode, compiles):
    for seed in range(40):
        steps, memory, expected = make_program(seed, 0), np.arange(24), np.arange(24)
        with de.Engine(2, mode=mode, seed=seed) as engine:
            with engine.capture() as graph:
                push(steps, memory)
            (graph.compile() if compiles else graph).launch(times=3).result(TIMEOUT)
        for _ in range(3):
            run_in_order(steps, expected)
        assert (memory == expected).all(), seed
