"""Random views of one buffer, as functions that work on NumPy and CuPy arrays alike."""

import numpy as np

SIZE = 2 * 3 * 4 * 5 * 4
SHAPES = [(SIZE,), (20, 24), (24, 20), (12, 40), (6, 8, 10), (4, 5, 4, 6)]


def random_slice(rng, size):
    start, stop = sorted(rng.sample(range(size + 1), 2))
    if rng.random() < 0.02:
        stop = start
    step = rng.choice([1, 1, 1, 2, 3, -1, -2])
    return slice(start, stop, step) if step > 0 else slice(stop, start, step)


def random_view(rng, other_dtypes=True):
    """A function from a flat int64 array of `SIZE` elements to a view of it."""
    dtype = rng.choice(["i8"] * 4 + ["i4", "u1", "c16"]) if other_dtypes else "i8"
    *outer, last = rng.choice(SHAPES)
    shape = (*outer, last * 8 // np.dtype(dtype).itemsize)
    index = [rng.randrange(n) if rng.random() < 0.15 else random_slice(rng, n) for n in shape]
    transposed = rng.random() < 0.3

    def view(array):
        part = array.view(dtype).reshape(shape)[(*index, ...)]
        return part.T if transposed else part

    return view
