"""Random graphs of several shapes. Each yields about `size` steps: two sources and a target."""

import math
from typing import NamedTuple


class View(NamedTuple):
    """Some cells of one flat array."""

    start: int
    stride: int = 1
    length: int = 1

    def cells(self):
        return range(self.start, self.start + self.stride * self.length, self.stride)


NOTHING = View(0, 1, 0)


def scattered(rng, size):
    cells = max(2, int(size * rng.choice([0.1, 0.5, 2])))
    for _ in range(size):
        first, second, target = (View(rng.randrange(cells)) for _ in range(3))
        yield first, rng.choice([second, NOTHING]), target if rng.random() < 0.9 else NOTHING


def overlapping(rng, size):
    def view():
        return View(9 + rng.randrange(cells), rng.choice([1, 1, 2, 3, -1, -3]), rng.randint(1, 4))

    cells = size * rng.choice([1, 4, 16])
    for _ in range(size):
        yield view(), rng.choice([view(), NOTHING]), view()


def chains(rng, size):
    """The chains seldom meet, so some run many repeats ahead of others."""
    count = rng.choice([1, 2, 5, size])
    for _ in range(size):
        other = View(8 * rng.randrange(count)) if rng.random() < 0.03 else NOTHING
        yield other, NOTHING, View(8 * rng.randrange(count))


def stencil(rng, size):
    tiles, width = max(1, size // 2), rng.randint(1, 3)
    half = tiles * width + 2
    for source, target in [(0, half), (half, 0)]:
        for start in range(0, tiles * width, width):
            yield View(source + start, 1, width + 2), NOTHING, View(target + start + 1, 1, width)


def wavefront(rng, size):
    side = math.isqrt(size) + 1
    for row in range(1, side):
        for cell in range(row * side + 1, (row + 1) * side):
            yield View(cell - 1), View(cell - side), View(cell)


def tree(rng, size):
    nodes = range(1, size // 2 + 2)
    for node in nodes:
        yield View(node // 2), NOTHING, View(node)
    for node in reversed(nodes):
        yield View(2 * node), View(2 * node + 1), View(node)


def fans(rng, size):
    """Many steps use parts of an array and many use all of it, which makes the engine add joins."""
    width = rng.randint(2, 24)
    whole = View(0, 1, width)
    for _ in range(size // (2 * width) + 1):
        for cell in range(width):
            yield View(width + cell), NOTHING, View(cell)
        for cell in range(width):
            yield whole, NOTHING, View(width + cell)
        if rng.random() < 0.3:
            yield NOTHING, NOTHING, whole


def rows_and_columns(rng, size):
    """With enough of them, the engine runs the steps in stages."""
    side = max(1, size // 2)
    for row in range(side):
        yield NOTHING, NOTHING, View(row * side, 1, side)
    for column in range(side):
        yield NOTHING, NOTHING, View(column, side, side)


SHAPES = [scattered, overlapping, chains, stencil, wavefront, tree, fans, rows_and_columns]
