"""The subtraction of footprints, against a mask with one flag for each byte."""

import random

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

from depengine.engine.arrays.claims import claim_array
from depengine.engine.arrays.difference import Difference
from depengine.engine.arrays.footprint import Footprint, Layout
from tests.engine.arrays.test_overlap import exotic_view
from tests.engine.arrays.views import SIZE


def mask_of(footprints, origin, size):
    mask = np.zeros(size, bool)
    for footprint in footprints:
        assert origin <= footprint.start < footprint.end <= origin + size
        strides, shape = zip(*footprint.layout.dims, (1, footprint.layout.run), strict=True)
        as_strided(mask[footprint.start - origin :], shape, strides)[...] = True
    return mask


def place(start, shape, strides, itemsize=1):
    footprint = Footprint()
    footprint.set_place(start, Layout(shape, strides, itemsize))
    return footprint


def subtract(pieces, hole):
    difference = Difference()
    return [left for piece in pieces for left in difference.of(piece, hole)]


@pytest.mark.parametrize("seed", range(8))
def test_what_is_left_is_exact(seed):
    rng, base = random.Random(seed), np.zeros(SIZE, "i8")
    bounds = base.ctypes.data, base.nbytes
    for _ in range(60):
        views = [base] * rng.randrange(2) + [exotic_view(rng, base) for _ in range(6)]
        first, *holes = [claim_array(view) for view in views if view.size]
        pieces, expected = [first], mask_of([first], *bounds)
        for hole in holes:
            pieces = subtract(pieces, hole)
            expected &= ~mask_of([hole], *bounds)
            assert np.array_equal(mask_of(pieces, *bounds), expected)


N = 10**6
TILES = [(i, j) for i in range(0, N, N // 4) for j in range(0, N, N // 4)]


@pytest.mark.parametrize(
    "holes",
    [
        [place(i * N + j, (N // 4, N // 4), (N, 1)) for i, j in TILES],
        [place(i * N + j, (N // 2, N // 2), (2 * N, 2)) for i in (0, 1) for j in (0, 1)],
        [place(i, (N * N // 5,), (5,)) for i in range(5)],
        [place(0, (N,), (N + 1,)), place(1, (N - 1, N), (N + 1, 1))],
        [place(0, (N * N // 2,), (2,)), *[place(j, (N, N // 2), (N, 1)) for j in (0, N // 2)]],
    ],
    ids=["tiles", "checkerboard", "steps", "diagonal", "mixed"],
)
@pytest.mark.parametrize("seed", range(4))
def test_a_terabyte_is_cleared_in_a_few_pieces(holes, seed):
    pieces = [place(0, (N, N), (N, 1))]
    for hole in random.Random(seed).sample(holes, len(holes)):
        assert len(pieces) < 50
        pieces = subtract(pieces, hole)
    assert not pieces


def test_clearing_row_by_row_leaves_one_piece():
    pieces = [place(0, (500, 16), (32, 1))]
    for row in range(499):
        pieces = subtract(pieces, place(32 * row, (16,), (1,)))
        assert len(pieces) == 1


def test_an_overwrite_adds_a_bounded_number_of_pieces():
    rows = [place(20 * row, (10,), (1,)) for row in range(6000)]
    assert 6000 < len(subtract(rows, place(5, (6000,), (20,)))) <= 6000 + 4096


def test_past_the_step_cap_bytes_stay():
    size = 10**7
    whole, hole = place(0, (size // 3001,), (3001,), 1500), place(0, (size // 3011,), (3011,), 9)
    left, removed = mask_of(subtract([whole], hole), 0, size), mask_of([hole], 0, size)
    assert (left & removed).any()
    assert np.array_equal(left & ~removed, mask_of([whole], 0, size) & ~removed)
