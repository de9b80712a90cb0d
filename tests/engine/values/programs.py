"""Random programs with reductions, changed results and failures, and their sequential oracle."""

import random

import numpy as np

import depengine as de
from tests.support import Boom

SIZE = 6


def fresh(n):
    return np.arange(SIZE) + n


def mixed(x, n):
    return (x * 3 + n) % 1009


def viewed(x, n):
    return x[::-1]


def scaled(x, n):
    x[...] = mixed(x, n)


def scaled_and_returned(x, n):
    scaled(x, n)
    return x


def filled(x, n):
    x[...] = n


def added(x, total, n):
    total += mixed(x, n)
    return n


def raised(x, best, n):
    np.maximum(best, mixed(x, n), out=best)


def added_and_scaled(x, total, n):
    total += n
    scaled(x, n)


def split(x, n):
    return x[::-1], mixed(x, n)


def weighed(x, n):
    return int(x @ np.arange(1, SIZE + 1))


# Each function comes with what it does to its arrays: read, update, overwrite or a ufunc.
KINDS = {
    fresh: [],
    mixed: ["r"],
    viewed: ["r"],
    scaled: ["u"],
    scaled_and_returned: ["u"],
    filled: ["o"],
    added: ["r", np.add],
    raised: ["r", np.maximum],
    added_and_scaled: ["u", np.add],
    split: ["r"],
    weighed: ["r"],
}
RETURN_ARRAYS = {fresh: 1, mixed: 1, viewed: 1, scaled_and_returned: 1, split: 2}


def as_task(fn):
    def call(fails, *args):
        if fails:
            raise Boom
        return fn(*args)

    marks = dict(enumerate(KINDS[fn], 1))
    return de.task(
        call,
        writes=[at for at, mark in marks.items() if mark == "u"],
        overwrites=[at for at, mark in marks.items() if mark == "o"],
        reduces={at: mark for at, mark in marks.items() if isinstance(mark, np.ufunc)},
        returns=2 if fn is split else 1,
    ).options(name=fn.__name__)


TASKS = {fn: as_task(fn) for fn in KINDS}


def views_of(memory):
    return [memory[start : start + SIZE] for start in (0, 3, 6, 12, 18)]


def make_program(seed, failure_rate, length=30, views=True):
    """Each step names its arguments by their places among the views and the results so far."""
    kinds = [fn for fn in KINDS if views or fn not in (viewed, scaled_and_returned, split)]
    rng, count, steps = random.Random(seed), 5, []
    for n in range(length):
        fn = rng.choice(kinds)
        places = [
            rng.choice([rng.randrange(count), count - 1 - rng.randrange(3)]) for _ in KINDS[fn]
        ]
        steps.append((fn, places, rng.random() < failure_rate, n))
        count += RETURN_ARRAYS.get(fn, 0)
    return steps


def push(steps, memory):
    """Return the Ops that hold arrays, and those that hold numbers."""
    values, numbers = views_of(memory), []
    for fn, places, fails, n in steps:
        op = TASKS[fn](fails, *[values[place] for place in places], n)
        if fn in RETURN_ARRAYS:
            values += op if fn is split else [op]
        else:
            numbers.append(op)
    return values[5:], numbers


class Value:
    """An array of the oracle, with a mask of its failed elements. Without an array it is lost."""

    def __init__(self, array=None, mask=None, is_op=True):
        self.array, self.mask, self.is_op = array, mask, is_op
        self.change_failed = False

    def skips(self, mark):
        return self.array is None or (mark != "o" and (self.change_failed or self.mask.any()))


def run_in_order(steps, memory):
    """Return the failed elements of `memory`, and what `push` returns, with "failed" for errors."""
    failed = np.zeros(memory.shape, bool)
    values = [Value(*pair, False) for pair in zip(views_of(memory), views_of(failed), strict=True)]
    numbers = []
    for fn, places, fails, n in steps:
        given = list(zip([values[place] for place in places], KINDS[fn], strict=True))
        fails = fails or any(value.skips(mark) for value, mark in given)
        result = "failed" if fails else call_in_order(fn, given, n)
        for value, mark in given:
            if mark != "r" and value.array is not None:
                value.mask[...] = fails
                value.change_failed = fails and value.is_op
        if fn not in RETURN_ARRAYS:
            numbers.append(result)
        elif fails:
            values += [Value() for _ in range(RETURN_ARRAYS[fn])]
        else:
            values += [value_of(array, given) for array in (result if fn is split else [result])]
    results = [None if one.change_failed else one.array for one in values[5:]]
    return failed, results, numbers, [one.mask for one in values[5:]]


def call_in_order(fn, given, n):
    arrays = [value.array for value, _ in given]
    ufunc = KINDS[fn][-1] if given else None
    if not isinstance(ufunc, np.ufunc):
        return fn(*arrays, n)
    private = np.zeros(SIZE, int)  # No number is negative, so this serves for both ufuncs.
    result = fn(*arrays[:-1], private, n)
    ufunc(arrays[-1], private, out=arrays[-1])
    return result


def value_of(array, given):
    if not given or not np.shares_memory(array, given[0][0].array):
        return Value(array, np.zeros(SIZE, bool))
    source = given[0][0]
    return Value(array, source.mask if array is source.array else source.mask[::-1])
