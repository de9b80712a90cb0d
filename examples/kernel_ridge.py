"""Kernel ridge regression on scikit-learn's handwritten digits, tile by tile."""

import argparse
import time
from contextlib import nullcontext
from itertools import combinations_with_replacement

import numpy as np
from scipy.linalg import solve_triangular
from sklearn.datasets import load_digits

import depengine as de

TILE = 384
GAMMA = 0.2
RIDGE = 0.01


def load(copies):
    """Return two thirds of the images and shifted copies for training, and the rest for testing."""
    digits = load_digits()
    images, labels = digits.images / 16, digits.target
    is_test = np.arange(len(labels)) % 3 == 0
    shifts = [(0, 0), (0, 1), (0, -1), (1, 0), (-1, 0)][:copies]
    train = np.concatenate([np.roll(images[~is_test], shift, (1, 2)) for shift in shifts])
    targets = np.eye(10)[np.tile(labels[~is_test], copies)]
    return train.reshape(-1, 64), targets, images[is_test].reshape(-1, 64), labels[is_test]


def gaussian(a, b):
    distances = (a * a).sum(1)[:, None] + (b * b).sum(1) - 2 * a @ b.T
    return np.exp(-GAMMA * distances)


@de.task
def fill(tile: de.Out, a, b, ridge):
    tile[:] = gaussian(a, b) + ridge * np.eye(*tile.shape)


@de.task
def factor(tile):
    """The inverse of the tile's Cholesky factor."""
    return solve_triangular(np.linalg.cholesky(tile), np.eye(len(tile)), lower=True)


@de.task
def apply(inverse, x: de.InOut, transposed=False):
    x[:] = (inverse.T if transposed else inverse) @ x


@de.task
def subtract_product(out: de.InOut, a, b):
    out -= a @ b


def fit(x, targets):
    """Solve (K + ridge I) w = targets, by the Cholesky factorisation K + ridge I = U^T U."""
    tiles = [slice(start, start + TILE) for start in range(0, len(x), TILE)]
    u, w, inverses = np.empty((len(x), len(x))), targets.copy(), []

    for i, j in combinations_with_replacement(tiles, 2):
        fill(u[i, j], x[i], x[j], RIDGE if i == j else 0)

    for n, k in enumerate(tiles):
        inverses.append(factor(u[k, k]))
        apply(inverses[n], w[k])
        for j in tiles[n + 1 :]:
            apply(inverses[n], u[k, j])
            subtract_product(w[j], u[k, j].T, w[k])
        for i, j in combinations_with_replacement(tiles[n + 1 :], 2):
            subtract_product(u[i, j], u[k, i].T, u[k, j])

    for n, k in reversed(list(enumerate(tiles))):
        apply(inverses[n], w[k], transposed=True)
        for i in tiles[:n]:
            subtract_product(w[i], u[i, k], w[k])

    de.wait(w)
    return w


def timed_fit(x, targets, trace=None, **settings):
    with de.Engine(blas_threads=1, **settings) as engine:
        with engine.trace(trace) if trace else nullcontext():
            start = time.perf_counter()
            weights = fit(x, targets)
            seconds = time.perf_counter() - start
        print(f"{engine.stats()['done']} ops in {seconds:.2f} s on {engine}")
    return weights, seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--copies", type=int, choices=range(1, 6), default=5, help="of each image")
    parser.add_argument("--trace", metavar="FILE", help="where to record the parallel run")
    options = parser.parse_args()
    x, targets, test_x, test_labels = load(options.copies)
    print(f"Kernel ridge regression on {len(x)} images, in tiles of {TILE}")

    timed_fit(x, targets, mode="threaded")  # This run only warms up the caches and threads.
    serial_weights, serial_seconds = timed_fit(x, targets, mode="serial")
    weights, seconds = timed_fit(x, targets, options.trace, mode="threaded")

    predicted = (gaussian(test_x, x) @ weights).argmax(1)
    same = weights.tobytes() == serial_weights.tobytes()
    print(f"test accuracy: {(predicted == test_labels).mean():.1%} of {len(test_labels)} images")
    print(f"equal to the serial run, bit for bit: {same}")
    print(f"speed-up over the serial run: {serial_seconds / seconds:.2f}x")
    return 0 if same else 1


if __name__ == "__main__":
    raise SystemExit(main())
