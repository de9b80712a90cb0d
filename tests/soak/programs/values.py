"""Reductions, several results and changed results."""

import numpy as np

import depengine as de
from tests.engine.values import programs
from tests.support import TIMEOUT


class Fault:
    """Replaces a step's `fails` flag, so that the step raises a failure that the ledger knows."""

    def __init__(self, ledger):
        self.fail = lambda: (
            ledger.fail()
        )  # The engine looks into a bound method, but not into this.

    def __bool__(self):
        self.fail()


def is_skipped_reduction(steps, n):
    """The function of such a step may run and raise, but its error must never be reported."""
    fn, places, _, _ = steps[n]
    if not any(isinstance(mark, np.ufunc) for mark in programs.KINDS[fn]):
        return False
    numbers = programs.run_in_order([*steps[:n], (fn, places, False, n)], np.arange(24))[2]
    return numbers[-1] == "failed"


def values(engine, rng, ledger):
    steps = programs.make_program(rng.random(), rng.choice([0, 0.06]))
    memory, expected = np.arange(24), np.arange(24)
    failed, arrays, numbers, masks = programs.run_in_order(steps, expected)
    armed = [
        (fn, places, fails and (is_skipped_reduction(steps, n) or Fault(ledger)), n)
        for fn, places, fails, n in steps
    ]

    def outcome(op):
        return "failed" if ledger.has_failed(op) else op.result()

    with ledger.reporting(), engine.group():
        array_ops, number_ops = programs.push(armed, memory)
        assert [outcome(op) for op in number_ops] == numbers
        assert [ledger.has_failed(engine.fence(cell)) for cell in memory[:, None]] == list(failed)
    assert (memory == expected)[~failed].all()
    for op, array, mask in zip(array_ops, arrays, masks, strict=True):
        assert ledger.has_failed(op) if array is None else (outcome(op) == array)[~mask].all()
    for fn, places, _, _ in steps:
        for place, mark in zip(places, programs.KINDS[fn], strict=True):
            ledger.count("reductions", isinstance(mark, np.ufunc))
            ledger.count("changed results", mark != "r" and place >= 5)
        ledger.count("calls with several results", fn is programs.split)


@de.task
def add(term, total: de.Sum):
    total += term


def reduction_by(ufunc):
    return de.task(lambda term, total: ufunc(total, term, out=total), reduces={"total": ufunc})


# Sums and products of floats are rounded differently in another order.
ON_FLOATS = [np.add, np.multiply, np.minimum, np.maximum]
ON_INTEGERS = [np.bitwise_and, np.bitwise_or, np.bitwise_xor]
ON_BOOLS = [np.logical_and, np.logical_or, np.logical_xor]
REDUCTIONS = {ufunc: reduction_by(ufunc) for ufunc in ON_FLOATS + ON_INTEGERS + ON_BOOLS}
REDUCTIONS[np.add] = add
copy = de.task(np.copy)


def reductions(engine, rng, ledger):
    ufuncs, draw = rng.choice(
        [
            (ON_FLOATS + [np.add] * 4, lambda: rng.uniform(-2, 2)),
            (ON_INTEGERS, lambda: rng.getrandbits(60)),
            (ON_BOOLS, lambda: rng.random() < 0.5),
        ]
    )
    total = np.array([draw() for _ in range(24)])
    expected, snapshots = total.copy(), []
    for _ in range(40):
        ufunc, place = rng.choice(ufuncs), rng.randrange(5)
        term = np.array([draw() for _ in range(programs.SIZE)])
        REDUCTIONS[ufunc](term, programs.views_of(total)[place])
        ufunc(view := programs.views_of(expected)[place], term, out=view)
        ledger.count("reductions")
        ledger.count("reductions by de.Sum", ufunc is np.add)
        if rng.random() < 0.1:
            snapshots.append((copy(total), expected.copy()))
    de.wait(total, timeout=TIMEOUT)
    assert np.array_equal(total, expected)
    assert all(np.array_equal(op.result(TIMEOUT), array) for op, array in snapshots)
