"""Graphs in the style of Task Bench, whose tasks hash bytes. MXNet's environment imports it."""

from collections.abc import Callable
from hashlib import sha256

WIDTH = 8


def _stencil(row: int, cell: int) -> list[int]:
    return [near for near in (cell - 1, cell, cell + 1) if 0 <= near < WIDTH]


def _fft(row: int, cell: int) -> list[int]:
    return [cell, cell ^ (1 << row % (WIDTH.bit_length() - 1))]


def _tree(row: int, cell: int) -> list[int]:
    return [cell // 2]


# For each, its width, and the cells of the row before on which a task depends.
PATTERNS: dict[str, tuple[int, Callable[[int, int], list[int]]]] = {
    "stencil": (WIDTH, _stencil),
    "FFT": (WIDTH, _fft),
    "tree": (WIDTH, _tree),
    "all-to-all": (WIDTH, lambda row, cell: list(range(WIDTH))),
    "two-wide": (2, lambda row, cell: [0, 1]),
}


def inputs_of(pattern: str, tasks: int) -> list[list[int]]:
    width, before = PATTERNS[pattern]
    places = (divmod(task, width) for task in range(tasks))
    return [[(row - 1) * width + near for near in before(row, cell) if row] for row, cell in places]


def kernel(task: int, data: bytes, expected: list[int], *found: int) -> int:
    """Each task's output is its number. Hashing releases the GIL from 2 KiB on."""
    assert list(found) == expected, f"task {task} ran before its inputs"
    sha256(data).digest()
    return task


def in_place(inputs: list[list[int]], data: bytes) -> tuple[Callable[..., None], list[int]]:
    """The kernel for engines whose ops return nothing, and the outputs that it fills."""
    outputs = [-1] * len(inputs)

    def run(context: object, task: int) -> None:
        task = task or 0  # ctypes turns a null pointer into None
        outputs[task] = kernel(task, data, inputs[task], *[outputs[i] for i in inputs[task]])

    return run, outputs
