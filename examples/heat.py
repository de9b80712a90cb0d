"""Heat spreads from the hot edge of a plate. Each strip of rows reads its neighbours' edges."""

import argparse
from itertools import pairwise

import numpy as np

import depengine as de

STRIPS = 4
STEPS_PER_CHECK = 50
TOLERANCE = 1e-3


def relax(with_halo, strip: de.Out):
    """Set each point to the mean of its four neighbours, and return the largest change."""
    vertical = with_halo[:-2, 1:-1] + with_halo[2:, 1:-1]
    strip[:] = (vertical + with_halo[1:-1, :-2] + with_halo[1:-1, 2:]) / 4
    return np.abs(strip - with_halo[1:-1, 1:-1]).max()


def largest(changes):
    return max(changes)


def solve(size, relax, has_converged):
    old = np.zeros((size + 2, size + 2))
    old[0] = 1
    new = old.copy()
    edges = np.linspace(1, size + 1, STRIPS + 1, dtype=int)
    steps = 0
    while True:
        for _ in range(STEPS_PER_CHECK):
            changes = [
                relax(old[top - 1 : bottom + 1], new[top:bottom, 1:-1])
                for top, bottom in pairwise(edges)
            ]
            old, new = new, old
        steps += STEPS_PER_CHECK
        if has_converged(changes):
            return old, steps


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=1024)
    size = parser.parse_args().size

    expected, _ = solve(size, relax, lambda changes: largest(changes) < TOLERANCE)
    largest_task = de.task(largest)
    plate, steps = solve(size, de.task(relax), lambda ops: largest_task(ops).result() < TOLERANCE)
    de.wait()
    print(f"converged in {steps} steps; equal to the plain loop: {np.array_equal(plate, expected)}")


if __name__ == "__main__":
    main()
