"""The edges order exactly the steps that conflict, and stay few."""

import itertools
import random

import numpy as np
import pytest

import depengine as de
from depengine.engine.arrays.claims import claim_ndarray
from depengine.engine.arrays.union import union
from depengine.engine.compiled import overlaps
from tests.engine.compiled.kernels import assign, compiled, mix
from tests.support import TIMEOUT

REPEATS = 3


def edges_of(engine, calls):
    return compiled(engine, lambda: [mix(0, *call) for call in calls])._program._edges


def reachable(edges):
    """For each node of each repeat, a bit for every node that must follow it."""
    nodes = edges.nodes
    successors = {}
    for repeat, node, delay in itertools.product(range(REPEATS), range(nodes), (0, 1)):
        start, stop = edges.offsets[2 * node + delay : 2 * node + delay + 2]
        later = [(repeat + delay) * nodes + int(other) for other in edges.successors[start:stop]]
        successors.setdefault(repeat * nodes + node, []).extend(later * (repeat + delay < REPEATS))
    bits = dict.fromkeys(successors, 0)
    for _ in range(len(bits)):
        before = dict(bits)
        for node in reversed(bits):
            for other in successors[node]:
                bits[node] |= bits[other] | 1 << other
        if bits == before:
            break
    return bits, successors


def conflict(first, second):
    pairs = [(first[1], second[0]), (first[0], second[1]), (first[1], second[1])]
    return any(np.shares_memory(*pair) for pair in pairs)


def random_calls(rng):
    data = np.zeros(40, np.uint64)
    width = rng.choice([1, 1, 3, 12])

    def view():
        start = rng.randrange(len(data))
        return rng.choice([data[start : start + width]] * 6 + [data, data[start % 2 :: 2]])

    spare = np.zeros((60, 1), np.uint64)
    calls = [(view(), view()) for _ in range(rng.randrange(1, 15))]
    calls += [(spare[0], data[i : i + 1]) for i in range(rng.choice([0, 30]))]
    calls += [(data, row) for row in spare[1 : rng.choice([1, 20])]]
    return rng.sample(calls, len(calls)) if rng.random() < 0.3 else calls


@pytest.mark.parametrize("seed", range(60))
def test_steps_are_ordered_just_when_conflicts_order_them(single, seed):
    calls = random_calls(random.Random(seed))
    edges, count = edges_of(single, calls), len(calls)
    bits, successors = reachable(edges)
    conflicts = [[a is b or conflict(a, b) for b in calls] for a in calls]

    def node_of(place):
        return place // count * edges.nodes + place % count

    expected = {}
    for place in reversed(range(REPEATS * count)):
        expected[place] = 0
        for later in range(place + 1, REPEATS * count):
            if conflicts[place % count][later % count]:
                expected[place] |= expected[later] | 1 << node_of(later)
    only_steps = sum(1 << node_of(place) for place in expected)
    for place, later in expected.items():
        assert bits[node_of(place)] & only_steps == later
    # One join counter serves all repeats only if no node can lap a successor.
    for node in range(edges.nodes):
        for other in successors[node]:
            assert other == node + edges.nodes or bits[other] >> node + edges.nodes & 1


def tiles_then_whole(data, spare):
    return [(s, d) for s, d in zip(spare, data, strict=True)] + [(data, s) for s in spare]


def whole_and_tile_in_turn(data, spare):
    return [call for d in data for call in [(spare[0], d), (data, spare[1])]]


def all_read_one(data, spare):
    return [(spare[0], spare[1])] + [(spare[1], d) for d in data]


def rows_then_columns(data, spare):
    matrix = np.zeros((len(data), len(data)), np.uint64)
    return [*zip(spare, matrix, strict=True), *zip(matrix.T, data, strict=True)]


def growing_prefixes(data, spare):
    return [(data[:index], row) for index, row in enumerate(data)]


@pytest.mark.parametrize(
    "shape",
    [tiles_then_whole, whole_and_tile_in_turn, all_read_one, rows_then_columns, growing_prefixes],
)
def test_the_number_of_edges_is_linear(single, shape):
    calls = shape(*np.zeros((2, 500, 1), np.uint64))
    assert len(edges_of(single, calls).successors) < 15 * len(calls)


@pytest.mark.parametrize("seed", range(40))
def test_stages_order_all_steps_that_conflict(single, monkeypatch, seed):
    monkeypatch.setattr(overlaps, "_SPARE_OVERLAPS", 0)
    monkeypatch.setattr(overlaps, "_OVERLAPS_PER_LOCATION", 0)
    calls = random_calls(random.Random(seed))
    edges = edges_of(single, calls)
    bits, _ = reachable(edges)
    for (i, first), (j, second) in itertools.product(enumerate(calls), repeat=2):
        if conflict(first, second):
            assert bits[i] >> (j if i < j else j + edges.nodes) & 1


def test_rows_and_then_columns_run_in_two_stages(threaded):
    data, expected = np.ones((2, 200, 200), np.uint64)

    def sweep(call, matrix):
        for lines in (matrix, matrix.T):
            for index, line in enumerate(lines):
                call(index, line[:0], line)

    graph = compiled(threaded, lambda: sweep(mix, data))
    assert "the longest chain has 4" in graph.describe()
    assert "in 2 stage(s)" in graph.describe()
    graph.launch(times=2).result(TIMEOUT)
    for _ in range(2):
        sweep(mix.__wrapped__, expected)
    assert (data == expected).all()


@pytest.mark.parametrize("side", [8, 200])
def test_a_graph_that_overwrites_rows_before_it_reads_columns_recovers(engine, side):
    data, sums = np.zeros((side, side), np.uint64), np.zeros((side, 1), np.uint64)

    def steps():
        for row in data:
            assign(de.param("salt", 1), row[:0], row)
        for column, total in zip(data.T, sums, strict=True):
            assign(0, column, total)

    graph = compiled(engine, steps)
    assert graph.launch(salt=-1).exception(TIMEOUT) is not None
    graph.launch().result(TIMEOUT)
    assert (sums == side).all()


def bytes_of(footprints):
    return {
        footprint.start + sum(offsets) + byte
        for footprint in footprints
        for offsets in itertools.product(*[range(0, s * n, s) for s, n in footprint.layout.dims])
        for byte in range(footprint.layout.run)
    }


@pytest.mark.parametrize("seed", range(100))
def test_a_union_covers_the_same_bytes(seed):
    rng, data = random.Random(seed), np.zeros((6, 6, 6), np.uint8)
    sizes, steps = [rng.choice([1, 2, 3, 6]) for _ in range(3)], rng.choice([(1, 1, 1), (1, 2, 1)])

    def view():
        starts = [rng.randrange(0, 6, rng.choice([size, size, 1])) for size in sizes]
        return data[tuple(map(slice, starts, np.add(starts, sizes), steps))]

    claims = [claim_ndarray(view()) for _ in range(rng.randrange(1, 30))]
    assert bytes_of(union(claims)) == bytes_of(claims)


@pytest.mark.parametrize("tile", [(2, 2, 2), (1, 6, 6), (6, 6, 1), (6, 1, 6)])
def test_the_tiles_of_an_interior_become_one_footprint(tile):
    inner = np.zeros((8, 8, 8))[1:-1, 1:-1, 1:-1]
    corners = itertools.product(*[range(0, 6, size) for size in tile])
    views = [inner[tuple(map(slice, corner, np.add(corner, tile)))] for corner in corners]
    [whole] = union([claim_ndarray(view) for view in views])
    assert whole.is_same(claim_ndarray(inner))
