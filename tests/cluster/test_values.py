import os

import numpy as np
import pytest

import depengine as de
from tests.engine.values.programs import make_program, push, run_in_order
from tests.support import TIMEOUT, Boom


def test_reductions_and_several_results_run_on_the_workers(engine):
    @de.task(returns=2)
    def add(value, total: de.Sum):
        total += value
        return os.getpid(), value

    total = np.zeros(3)
    pairs = [add(value, total[1:]) for value in range(20)]
    de.wait(total, timeout=TIMEOUT)
    assert total.tolist() == [0, 190, 190]
    assert [value.result(TIMEOUT) for _, value in pairs] == list(range(20))
    assert os.getpid() not in {process.result(TIMEOUT) for process, _ in pairs}


def test_a_failed_reduction_fails_its_target(engine):
    @de.task
    def spoil(total: de.Sum):
        raise Boom

    total = np.zeros(3)
    ops = [spoil(total) for _ in range(3)]
    with pytest.raises(Boom):
        de.wait(total, timeout=TIMEOUT)
    assert [op.state for op in ops] == ["failed", "skipped", "skipped"]


@pytest.mark.parametrize("seed", range(4))
def test_programs_whose_results_are_not_views_equal_the_oracle(engine, seed):
    steps, memory, expected = make_program(seed, 0, views=False), np.arange(24), np.arange(24)
    _, arrays, numbers, _ = run_in_order(steps, expected)
    array_ops, number_ops = push(steps, memory)
    assert [op.result(TIMEOUT) for op in number_ops] == numbers
    de.wait(timeout=TIMEOUT)
    assert memory.tolist() == expected.tolist()
    assert [op.result().tolist() for op in array_ops] == [array.tolist() for array in arrays]


def test_a_worker_gets_private_arrays_like_the_targets(engine):
    @de.task(reduces={"best": np.maximum})
    def keep_best(value, *, best, host):
        assert os.getpid() != host and best["low"].dtype == np.int8
        assert best["wide"].flags.f_contiguous and not best["wide"].flags.c_contiguous
        for array in best.values():
            np.maximum(array, value, out=array)

    best = {"low": np.full(2, -9, np.int8), "wide": np.full((2, 3), -9.0, order="F")}
    for value in (-7, -3, -5):
        keep_best(value, best=best, host=os.getpid())
    de.wait(best, timeout=TIMEOUT)
    assert best["low"].tolist() == [-3] * 2 and best["wide"].tolist() == [[-3] * 3] * 2
