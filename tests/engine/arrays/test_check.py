import numpy as np
import pytest

import depengine as de
from tests.engine.arrays.test_random_programs import check_random_program
from tests.engine.arrays.views import SIZE
from tests.support import TIMEOUT, held, notes, nothing


@pytest.fixture
def checking(make_engine, mode):
    with make_engine(mode=mode, check=True).activate() as engine:
        yield engine


@de.task
def increment(x: de.InOut):
    x += 1
    return x


def test_a_write_through_a_read_only_view_is_caught(checking):
    def sneak(histogram):
        histogram.base[0] = 1

    with pytest.raises(de.EngineError, match=r"'histogram' of op 'sneak' .* mark it de\.InOut"):
        de.task(sneak)(np.zeros(3)).result(TIMEOUT)


def test_a_plain_push_is_checked_too(checking):
    array = np.zeros((3, 3))
    with pytest.raises(de.EngineError, match="list it in writes"):
        checking.push(lambda _: array.fill(1), reads=array[:, 1]).result(TIMEOUT)


def test_a_returned_view_is_caught_but_not_a_written_argument(checking):
    array = np.zeros(4)
    assert increment(array).result(TIMEOUT) is array
    with pytest.raises(de.EngineError, match=r"a view of argument 'x' .* Return a copy"):
        de.task(lambda x: {"half": x[:2]})(array).result(TIMEOUT)


@pytest.mark.parametrize("after_a_writer", [False, True])
def test_the_host_changing_an_array_under_a_pending_op_is_caught(checking, after_a_writer):
    array = np.zeros(4)
    with held(checking) as gate:
        with held(checking) as first_gate:
            writer = checking.push(nothing, reads=first_gate, writes=[array] * after_a_writer)
            op = checking.push(nothing, reads=[array, gate])
        writer.result(TIMEOUT)
        array[0] = 1
    with pytest.raises(de.EngineError, match=r"changed after the op was pushed. Call de\.wait"):
        op.result(TIMEOUT)


@pytest.mark.parametrize("seed", range(4))
def test_a_correct_program_passes(checking, seed):
    check_random_program(checking, seed, np.arange(SIZE))


def test_the_environment_turns_it_on(monkeypatch):
    monkeypatch.setenv("DEPENGINE_CHECK", "1")
    with pytest.raises(de.EngineError, match="Return a copy"), de.Engine():
        de.task(np.transpose)(np.zeros(3))
    monkeypatch.setenv("DEPENGINE_CHECK", "maybe")
    with pytest.raises(ValueError, match="DEPENGINE_CHECK"):
        de.Engine()


def test_shuffle_mode_exposes_an_array_reached_through_a_global():
    def run(seed):
        total = np.zeros(1)
        with de.Engine(mode="shuffle", seed=seed):
            increment(total)
            seen = de.task(lambda: total[0])()
        return seen.result()

    assert {run(seed) for seed in range(20)} == {0, 1}


def test_a_failure_in_shuffle_mode_says_how_to_repeat_and_mend_it():
    with pytest.raises(ZeroDivisionError) as raised, de.Engine(mode="shuffle", seed=7) as engine:
        engine.push(lambda _: 1 / 0)
    assert "seed=7" in notes(raised.value) and "declare" in notes(raised.value)
