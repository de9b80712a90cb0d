"""The dependency patterns that every scheduler is given. MXNet's environment imports this too."""

import random
from typing import NamedTuple


class Step(NamedTuple):
    reads: list[int]
    write: int


def chain(ops: int) -> list[Step]:
    """Every op writes the same variable."""
    return [Step([], 0) for _ in range(ops)]


def independent(ops: int) -> list[Step]:
    """Every op writes a variable of its own."""
    return [Step([], index) for index in range(ops)]


def stencil(ops: int, width: int = 16) -> list[Step]:
    """Two rows take turns: each cell is written from its three neighbours in the other."""
    steps = []
    for index in range(ops):
        row, cell = divmod(index, width)
        source, target = row % 2 * width, (row + 1) % 2 * width
        reads = [source + near for near in (cell - 1, cell, cell + 1) if 0 <= near < width]
        steps.append(Step(reads, target + cell))
    return steps


def scattered(ops: int, variables: int = 100) -> list[Step]:
    """Each op reads three random variables and writes a fourth."""
    rng = random.Random(0)
    picks = (rng.sample(range(variables), 4) for _ in range(ops))
    return [Step(pick[:3], pick[3]) for pick in picks]


GRAPHS = {"chain": chain, "independent": independent, "stencil": stencil, "random": scattered}


def count_variables(steps: list[Step]) -> int:
    return 1 + max(max([step.write, *step.reads]) for step in steps)
