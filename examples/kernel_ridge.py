"""Kernel ridge regression on scikit-learn's handwritten digits, pushed tile by tile."""

import argparse
import time
from itertools import product

import numpy as np
from scipy.linalg import solve_triangular
from sklearn.datasets import load_digits

import depengine as de

TILE = 384
GAMMA = 0.2
RIDGE = 0.01


def load(copies):
    """Two thirds of the images train, along with copies moved by a pixel. The rest test."""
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


def fill(op_ctx, tile, a, b, ridge):
    tile[:] = gaussian(a, b) + ridge * np.eye(*tile.shape)


def factor(op_ctx, tile, inverse):
    tile[:] = np.linalg.cholesky(tile)
    inverse[:] = solve_triangular(tile, np.eye(len(tile)), lower=True)


def multiply(op_ctx, out, a, b):
    out[:] = a @ b


def subtract_product(op_ctx, out, a, b):
    out -= a @ b


def fit(engine, x, targets):
    """Solve (K + ridge I) w = targets, by the Cholesky factorisation K + ridge I = L L^T."""
    rows = [slice(start, start + TILE) for start in range(0, len(x), TILE)]
    n = len(rows)
    matrix, weights = np.empty((len(x), len(x))), targets.copy()
    tile = {(i, j): matrix[rows[i], rows[j]] for i, j in product(range(n), repeat=2) if j <= i}
    inverse = [np.empty_like(tile[k, k]) for k in range(n)]
    w = [weights[row] for row in rows]
    tile_var = {index: engine.new_var(f"tile{index}") for index in tile}
    w_var = [engine.new_var(f"w{i}") for i in range(n)]

    for i, j in tile:
        ridge = RIDGE if i == j else 0
        engine.push(fill, tile[i, j], x[rows[i]], x[rows[j]], ridge, overwrites=tile_var[i, j])

    for k in range(n):
        engine.push(factor, tile[k, k], inverse[k], writes=tile_var[k, k])
        for i in range(k + 1, n):
            args = tile[i, k], tile[i, k], inverse[k].T
            engine.push(multiply, *args, reads=tile_var[k, k], writes=tile_var[i, k])
            for j in range(k + 1, i + 1):
                args = tile[i, j], tile[i, k], tile[j, k].T
                reads = tile_var[i, k], tile_var[j, k]
                engine.push(subtract_product, *args, reads=reads, writes=tile_var[i, j])

    for k in range(n):
        engine.push(multiply, w[k], inverse[k], w[k], reads=tile_var[k, k], writes=w_var[k])
        for i in range(k + 1, n):
            reads = tile_var[i, k], w_var[k]
            engine.push(subtract_product, w[i], tile[i, k], w[k], reads=reads, writes=w_var[i])

    for k in reversed(range(n)):
        engine.push(multiply, w[k], inverse[k].T, w[k], reads=tile_var[k, k], writes=w_var[k])
        for i in range(k):
            reads = tile_var[k, i], w_var[k]
            engine.push(subtract_product, w[i], tile[k, i].T, w[k], reads=reads, writes=w_var[i])

    engine.wait_for_all()
    return weights


def timed_fit(mode, x, targets):
    with de.Engine(mode=mode, blas_threads=1) as engine:
        start = time.perf_counter()
        weights = fit(engine, x, targets)
        seconds = time.perf_counter() - start
        print(f"{engine.stats()['done']} ops in {seconds:.2f} s on {engine}")
    return weights, seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--copies", type=int, choices=range(1, 6), default=5, help="of each image")
    x, targets, test_x, test_labels = load(parser.parse_args().copies)
    print(f"Kernel ridge regression on {len(x)} images, in tiles of {TILE}")

    timed_fit("threaded", x, targets)  # or the first timed run would pay for warming up
    serial_weights, serial_seconds = timed_fit("serial", x, targets)
    weights, seconds = timed_fit("threaded", x, targets)

    predicted = (gaussian(test_x, x) @ weights).argmax(1)
    same = weights.tobytes() == serial_weights.tobytes()
    print(f"test accuracy: {(predicted == test_labels).mean():.1%} of {len(test_labels)} images")
    print(f"equal to the serial run, bit for bit: {same}")
    print(f"speed-up over the serial run: {serial_seconds / seconds:.2f}x")
    return 0 if same else 1


if __name__ == "__main__":
    raise SystemExit(main())
