"""The stencil of native/kernel.c, for use from Python. MXNet's environment imports it."""

import ctypes
from pathlib import Path

import numpy as np

BUILT = Path(__file__).parents[1] / "build" / "native"
CELL = 16  # A cell has this many words, as in kernel.h.


def load_kernel() -> ctypes.CDLL:
    if not (BUILT / "peers").exists():
        raise SystemExit("the peers are not built; run `make build/native/peers`")
    library = ctypes.CDLL(str(BUILT / "libkernel.so"))
    library.mix.argtypes = (ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int64)
    library.mix.restype = None
    return library


def new_grid(width: int) -> np.ndarray:
    """Return two rows of cells, aligned as the C++ peers' are."""
    words = 2 * (width + 2) * CELL
    memory = np.zeros(words + CELL, np.uint64)
    start = -memory.ctypes.data // memory.itemsize % CELL
    return memory[start : start + words].reshape(2, width + 2, CELL)


def views_of(grid: np.ndarray, steps: int) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return the three cells that each step reads, and the cell that it writes."""
    width = grid.shape[1] - 2
    both_rows = [
        (grid[row, cell : cell + 3], grid[1 - row, cell + 1])
        for row in (0, 1)
        for cell in range(width)
    ]
    return both_rows * (steps // len(both_rows))


def addresses_of(grid: np.ndarray, steps: int) -> list[tuple[int, int]]:
    return [(cells.ctypes.data, out.ctypes.data) for cells, out in views_of(grid, steps)]


def last_row(grid: np.ndarray) -> np.ndarray:
    return grid[0, 1:-1, 0]
