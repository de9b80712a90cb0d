import array
import mmap
import random
from itertools import combinations

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided, sliding_window_view

from depengine.engine.arrays.claims import claim_array
from depengine.engine.arrays.index import Index
from depengine.engine.arrays.overlap import overlaps
from tests.engine.arrays.views import SIZE, random_view


def conflict(a, b):
    a, b = claim_array(a), claim_array(b)
    return not (a.layout.is_empty or b.layout.is_empty) and overlaps(a, b)


def exotic_view(rng, base):
    fields = base.view([("a", "i2"), ("b", "f4"), ("c", "u2")])
    view = random_view(rng)(base)
    return rng.choice(
        [
            view,
            view,
            np.broadcast_to(view, (3, *view.shape)),
            fields[rng.choice("abc")][rng.randrange(9) :: rng.randint(1, 5)],
            np.frombuffer(base, "u1", rng.randrange(50), rng.randrange(3000)),
            sliding_window_view(base[rng.randrange(400) :][:60:3], 4)[::2],
            as_strided(
                base[rng.randrange(200) :], (4, 3), (rng.randrange(300), rng.randrange(300))
            ),
            base.reshape(20, 24).diagonal(rng.randint(-9, 9)),
        ]
    )


@pytest.mark.parametrize("seed", range(6))
def test_the_overlap_test_and_the_index_agree_with_numpy(seed, tmp_path):
    rng = random.Random(seed)
    base = np.memmap(tmp_path / "m", "i8", "w+", shape=SIZE) if seed % 2 else np.zeros(SIZE, "i8")
    views = [exotic_view(rng, base) for _ in range(200)]
    claims = [claim_array(view) for view in views]
    index = Index()
    entries = {i: index.add(claim) for i, claim in enumerate(claims) if views[i].size}
    for i in rng.sample(sorted(entries), 40):
        index.remove(entries.pop(i))
    for view, claim in zip(views, claims, strict=True):
        expected = [i for i in entries if np.shares_memory(view, views[i])]
        assert [i for i in entries if conflict(view, views[i])] == expected
        if view.size:
            index.search(claim, found := [])
            assert sorted(map(claims.index, found)) == expected
    for entry in entries.values():
        index.remove(entry)


@pytest.mark.parametrize("seed", range(4))
def test_a_crowded_index_finds_exactly_the_overlapping_rectangles(seed):
    rng = random.Random(seed)
    matrix = np.zeros(300 * 401 + 77, "u1")[77:].reshape(300, 401)

    def rectangle(most):
        top, left = rng.randrange(300), rng.randrange(401)
        return claim_array(matrix[top:, left:][: rng.randint(1, most), : rng.randint(1, most)])

    index, claims = Index(), [rectangle(4) for _ in range(3000)]
    entries = [index.add(claim) for claim in claims]
    for _ in range(200):
        index.search(query := rectangle(rng.choice([3, 30, 500])), found := [])
        assert sorted(map(id, found)) == sorted(id(c) for c in claims if overlaps(c, query))
    for entry in entries:
        index.remove(entry)


MATRIX = np.empty((3000, 3000), "u1")
CUBE = MATRIX.reshape(100, 300, 300)


@pytest.mark.parametrize(
    "parts",
    [
        [MATRIX[i : i + 1000, j : j + 1000] for i in (0, 1000) for j in (0, 1000, 2000)],
        [MATRIX[:, j : j + 7].T for j in range(0, 70, 7)],
        [MATRIX[i::2, j::2] for i in (0, 1) for j in (0, 1)],
        [MATRIX.ravel()[0::2], MATRIX.ravel()[1::4], MATRIX.ravel()[-1::-4]],
        [CUBE[:, i : i + 100, j : j + 100] for i in (0, 100) for j in (0, 100)],
        [MATRIX[1:, 0], MATRIX[0], MATRIX[1:, 1:]],
    ],
    ids=["tiles", "columns", "checkerboard", "steps", "pillars", "border"],
)
def test_large_interleaved_parts_are_disjoint(parts):
    assert not any(conflict(a, b) for a, b in combinations(parts, 2))
    assert all(conflict(part, MATRIX) for part in parts)


class OnlyDLPack:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


class OnlyCudaInterface:
    def __init__(self, array):
        self.__cuda_array_interface__ = array.__array_interface__


@pytest.mark.parametrize("wrap", [memoryview, OnlyDLPack, OnlyCudaInterface])
def test_other_protocols_describe_the_same_memory(wrap):
    matrix = np.zeros((4, 4))
    assert conflict(wrap(matrix[:, :2]), matrix[3]) and conflict(wrap(matrix), matrix[3])
    assert not conflict(wrap(matrix[:, :2]), matrix[:, 2:])


@pytest.mark.parametrize("buffer", [bytearray(8), array.array("d", [0]), mmap.mmap(-1, 8)])
def test_a_buffer_overlaps_an_array_made_from_it(buffer):
    assert conflict(buffer, np.frombuffer(buffer, "u1")[7:])


def test_a_view_that_is_larger_than_any_memory_is_refused():
    with pytest.raises(ValueError, match="cannot fit in memory"):
        claim_array(as_strided(np.zeros(1), (5,), (2**62,)))
