"""A tiled Cholesky factorisation in place, whose kernels call BLAS and LAPACK without the GIL.

Most wrappers in scipy.linalg.blas and scipy.linalg.lapack hold the GIL, and they copy a tile that
is not contiguous. SciPy also exports the routines themselves, for Cython, and numba can call those.
"""

import argparse
import ctypes
import statistics
import time
from itertools import combinations

import numba
import numpy as np
from numba.extending import get_cython_function_address
from threadpoolctl import threadpool_limits

import depengine as de


def routine(module, name, arguments):
    address = get_cython_function_address(f"scipy.linalg.{module}", name)
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * arguments)(address)


dpotrf = routine("cython_lapack", "dpotrf", 5)
dtrsm = routine("cython_blas", "dtrsm", 11)
dsyrk = routine("cython_blas", "dsyrk", 10)
dgemm = routine("cython_blas", "dgemm", 13)

# Fortran takes every argument by address, so even the constants are arrays.
LOWER, RIGHT, NO, TRANSPOSE = (np.array([ord(letter)], np.uint8) for letter in "LRNT")
ONE, MINUS_ONE = np.array([1.0]), np.array([-1.0])


@numba.njit
def integer(value):
    return np.full(1, value, np.intc).ctypes


@numba.njit
def stride(tile):
    """The distance between columns, which lets a routine work on a tile where it lies."""
    return integer(tile.strides[1] // tile.itemsize)


@numba.njit
def factor(a: de.InOut):
    """Replace the lower triangle of a by its Cholesky factor."""
    info = np.zeros(1, np.intc)
    dpotrf(LOWER.ctypes, integer(len(a)), a.ctypes, stride(a), info.ctypes)
    if info[0]:
        raise ValueError("the matrix is not positive definite")


@numba.njit
def solve(a, b: de.InOut):
    """b = b @ inv(tril(a)).T"""
    dtrsm(
        RIGHT.ctypes, LOWER.ctypes, TRANSPOSE.ctypes, NO.ctypes, integer(len(b)), integer(len(a)),
        ONE.ctypes, a.ctypes, stride(a), b.ctypes, stride(b),
    )  # fmt: skip


@numba.njit
def subtract_square(a, c: de.InOut):
    """c -= a @ a.T, in the lower triangle."""
    dsyrk(
        LOWER.ctypes, NO.ctypes, integer(len(c)), integer(a.shape[1]),
        MINUS_ONE.ctypes, a.ctypes, stride(a), ONE.ctypes, c.ctypes, stride(c),
    )  # fmt: skip


@numba.njit
def subtract_product(a, b, c: de.InOut):
    """c -= a @ b.T"""
    dgemm(
        NO.ctypes, TRANSPOSE.ctypes, integer(len(a)), integer(len(b)), integer(a.shape[1]),
        MINUS_ONE.ctypes, a.ctypes, stride(a), b.ctypes, stride(b), ONE.ctypes, c.ctypes, stride(c),
    )  # fmt: skip


def cholesky_calls(a, size):
    """Yield each kernel with its arguments, in order. `a` must be in Fortran order."""
    tiles = [slice(start, start + size) for start in range(0, len(a), size)]
    for n, k in enumerate(tiles):
        yield factor, (a[k, k],)
        for i in tiles[n + 1 :]:
            yield solve, (a[k, k], a[i, k])
            yield subtract_square, (a[i, k], a[i, i])
        for j, i in combinations(tiles[n + 1 :], 2):
            yield subtract_product, (a[i, k], a[j, k], a[i, j])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=3000)
    parser.add_argument("--tile", type=int, default=200)
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    noise = np.random.default_rng(0).uniform(-0.5, 0.5, (options.size, options.size))
    matrix = noise + noise.T + options.size * np.eye(options.size)
    a = np.empty_like(matrix, order="F")
    calls = list(cholesky_calls(a, options.tile))
    print(f"Factorising a matrix of {options.size} rows with {len(calls)} kernels")

    def timed(run):
        a[:] = matrix
        start = time.perf_counter()
        run()
        return time.perf_counter() - start

    def run_serially():
        for kernel, arguments in calls:
            kernel(*arguments)

    with threadpool_limits(1, "blas"), de.Engine() as engine:
        with engine.capture() as graph:
            for kernel, arguments in calls:
                de.task(kernel)(*arguments)
        compiled = graph.compile()

        timed(run_serially)  # Otherwise numba's compilation would be timed.
        expected, speed_ups, same = a.copy(order="F"), [], True
        for _ in range(options.repeats):
            speed_ups.append(timed(run_serially) / timed(lambda: compiled.launch().result()))
            same = same and np.array_equal(a, expected)

    is_close = np.allclose(np.tril(a), np.linalg.cholesky(matrix))
    print(f"close to numpy.linalg.cholesky: {is_close}")
    print(f"equal to the serial run, bit for bit: {same}")
    print(f"speed-up over the serial run: {statistics.median(speed_ups):.2f}x")
    return 0 if same and is_close else 1


if __name__ == "__main__":
    raise SystemExit(main())
