"""A failure lasts exactly as long as its bytes do."""

import array
import ctypes
import mmap
import pathlib
import random
import types
import weakref

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

import depengine as de
from tests import probes
from tests.engine.arrays.test_overlap import OnlyCudaInterface, OnlyDLPack
from tests.support import TIMEOUT, Boom, held, no_collection


@pytest.fixture(autouse=True)
def serial(make_engine):
    with make_engine(mode="serial").activate() as engine:
        yield engine


@de.task
def fail(x: de.InOut):
    raise Boom


@de.task
def overwrite(x: de.Out):
    pass


def poison(x):
    assert isinstance(fail(x).exception(TIMEOUT), Boom)


def is_failed(x):
    return de.current_engine().fence(x).state == "failed"


TEMPORARY_VIEWS = {
    "memoryview": memoryview,
    "strided": lambda a: as_strided(as_strided(a)),
    "frombuffer": lambda a: np.frombuffer(memoryview(a)),
    "subclass": lambda a: a.view(np.recarray)[1:],
    "dlpack": OnlyDLPack,
    "from_dlpack": np.from_dlpack,
    "cuda": OnlyCudaInterface,
    "interface": lambda a: np.asarray(
        type("Wrapper", (), {"__array_interface__": a.__array_interface__})()
    ),
    "from_buffer": lambda a: (ctypes.c_double * 4).from_buffer(a),
    "pointer": lambda a: np.ctypeslib.as_array(
        a.ctypes.data_as(ctypes.POINTER(ctypes.c_double)), (4,)
    ),
}


@pytest.mark.parametrize("name", TEMPORARY_VIEWS)
def test_a_failure_outlives_a_temporary_view(name):
    data = np.zeros(4)
    poison(TEMPORARY_VIEWS[name](data))
    de.wait()
    assert is_failed(data)
    overwrite(data)
    assert not is_failed(data)


def test_a_failure_outlives_a_memoryview_that_is_released_before_the_op_runs(serial):
    data = bytearray(4)
    with held(serial, writes=data), memoryview(data) as view:
        op = fail(view)
    assert isinstance(op.exception(TIMEOUT), Boom)
    assert is_failed(data)


@pytest.mark.parametrize(
    "make", [lambda: array.array("d", [0]), lambda: mmap.mmap(-1, 8), ctypes.c_double * 1]
)
def test_a_known_owner_is_not_kept(make):
    owner = make()
    poison(np.frombuffer(owner))
    assert is_failed(owner)
    ref, owner = weakref.ref(owner), None
    assert ref() is None


@pytest.mark.parametrize(
    "wrap", [lambda a: [a], lambda a: {"k": [([[[a]]],)]}, lambda a: types.SimpleNamespace(a=a)]
)
def test_failed_temporaries_are_released(wrap):
    kept, refs = wrap(np.zeros(1)), []
    poison(kept)
    with no_collection():
        for _ in range(200):
            refs.append(weakref.ref(data := np.zeros(1)))
            poison(wrap(data))
        del data
        assert sum(ref() is not None for ref in refs) < 10
        de.wait()
        assert not any(ref() is not None for ref in refs)
    with pytest.raises(de.DependencyError):
        de.wait(kept)


def test_a_failed_path_outlives_its_string():
    poison(pathlib.Path("some", "file"))
    de.wait()
    with pytest.raises(de.DependencyError):
        de.wait(pathlib.Path("some", "file"))


@pytest.mark.parametrize("align", [False, True])
def test_the_fields_of_a_record_fail_and_clear_one_by_one(align):
    inner = np.dtype([("p", "u1"), ("q", "f4")], align=align)
    table = np.zeros((3, 2), np.dtype([("x", "u1"), ("y", "f8"), ("z", inner, 2)], align=align))
    rng, failed = random.Random(0), np.zeros((3, 3), bool)
    for _ in range(150):
        columns = sorted(rng.sample(range(3), rng.randint(1, 3)))
        rows, fails = slice(rng.randrange(3), None, rng.randint(1, 2)), rng.random() < 0.4
        view = table[["xyz"[column] for column in columns]][rows]
        (fail if fails else overwrite)(view).exception(TIMEOUT)
        failed[rows, columns] = fails
        assert [[is_failed(row[name]) for name in "xyz"] for row in table] == failed.tolist()
        assert is_failed(view) == fails


def test_a_large_strided_failure_clears_in_parts():
    column = np.empty((2**24, 2), "u1")[:, 1]
    poison(column)
    overwrite(column[7:])
    assert (is_failed(column[6:]), is_failed(column[7:])) == (True, False)
    overwrite(column[:7])
    assert not is_failed(column)


def test_overwriting_the_failed_view_clears_what_was_too_intricate_to_subtract():
    data = np.empty(10**7, "u1")
    poison(data[::3])
    for step in (1009, 1013, 1019):
        overwrite(data[::step])
    assert is_failed(data[3:4])
    overwrite(data[::3])
    assert not is_failed(data)


@pytest.mark.parametrize("size", [200, 2000, 10**5])
@pytest.mark.parametrize("diagonals", [1, 2])
@pytest.mark.parametrize("cut", [(1, 2), (2, 1), (4, 4), (1, 20)])
def test_a_matrix_clears_in_blocks_after_its_diagonal(size, diagonals, cut):
    # Nothing reads this view, which reaches far beyond its memory.
    matrix = as_strided(np.zeros(1), (size, size), (8 * size, 8))
    poison(matrix)
    for view in (matrix, matrix[::-1])[:diagonals]:
        overwrite(view.diagonal())
    blocks = [block for rows in np.split(matrix, cut[0]) for block in np.hsplit(rows, cut[1])]
    for block in random.Random(0).sample(blocks, len(blocks)):
        assert is_failed(block)
        overwrite(block)
        assert not is_failed(block)
    assert not is_failed(matrix)
    assert not probes.has_failed_ranges(de.current_engine())


@pytest.mark.parametrize("seed", range(3))
def test_no_byte_clears_before_it_is_overwritten(seed):
    rng, size = random.Random(seed), 3000
    matrix, is_left = np.empty((size, size), "u1"), np.ones((size, size), bool)
    poison(matrix)
    for turn in range(12):
        rows, columns = (slice(*sorted(rng.sample(range(size), 2))) for _ in range(2))
        steps = slice(rng.randrange(size), None, size + rng.choice([-1, 1]))
        index = (rows, columns) if turn % 4 else steps
        overwrite((matrix if turn % 4 else matrix.ravel())[index])
        (is_left if turn % 4 else is_left.ravel())[index] = False
        for row, column in [(rng.randrange(size), rng.randrange(size)) for _ in range(100)]:
            assert is_failed(matrix[row, column:][:1]) or not is_left[row, column]


RESIZES = {
    "grown": (8, lambda x: x.extend(bytes(10**6))),
    "grown a little": (8, lambda x: x.append(0)),
    "grown from empty": (0, lambda x: x.extend(bytes(8))),
    "emptied": (8, lambda x: x.__delitem__(slice(None))),
}


@pytest.mark.parametrize("kind", [bytearray, lambda data: array.array("B", data)])
@pytest.mark.parametrize("name", RESIZES)
def test_a_failure_follows_an_owner_that_is_resized(serial, kind, name):
    size, resize = RESIZES[name]

    @de.task
    def resize_and_fail(x: de.InOut):
        resize(x)
        raise Boom

    data = kind(bytes(size))
    with held(serial, writes=data):
        failing, pending = resize_and_fail(data), de.task(lambda x: None)(data)
    assert isinstance(failing.exception(TIMEOUT), Boom)
    assert pending.state == "skipped"
    assert is_failed(data)
    if data:
        overwrite(np.frombuffer(data, "u1")[:1])
        assert is_failed(np.frombuffer(data, "u1")[-1:])
    overwrite(np.frombuffer(data, "u1") if name == "grown" else data)
    assert not is_failed(data)
    assert not probes.has_failed_ranges(serial)


def test_a_failure_does_not_stay_at_the_address_that_its_owner_has_left():
    data = bytearray(2000)
    poison(data)
    address = np.frombuffer(data).ctypes.data
    data.extend(bytes(10**6))
    others = [np.empty(2000, "u1") for _ in range(200)]
    if not any(abs(other.ctypes.data - address) < 2000 for other in others):
        pytest.skip("the allocator has not reused the address")
    assert not is_failed(others)
    overwrite(others)
    assert is_failed(data)


PADDED = np.dtype([("x", "u1"), ("y", "u1"), ("z", "f8")], align=True)


@pytest.mark.parametrize("wrap", [np.asarray, memoryview, lambda a: a.view(np.recarray)])
def test_overwriting_whole_records_clears_their_padding(wrap):
    table = np.zeros(4, PADDED)
    poison(table.view("u1"))
    overwrite(wrap(table[["x", "z"]]))  # This looks like a padded dtype too.
    assert is_failed(table["y"])
    overwrite(wrap(table[1:]))
    assert [is_failed(row) for row in table.view("u1").reshape(4, -1)] == [True] + [False] * 3
    overwrite(wrap(table))
    assert not is_failed(table.view("u1"))


@pytest.mark.parametrize("field", "xyz")
@pytest.mark.parametrize(
    ("view", "rows"),
    [
        (memoryview, [0, 1, 2, 3]),
        (lambda a: memoryview(a)[1:3], [1, 2]),
        (lambda a: memoryview(a[::2]), [0, 2]),
        (lambda a: memoryview(a[1]), [1]),
    ],
)
def test_a_memoryview_of_some_fields_clears_only_those(field, view, rows):
    table = np.zeros(4, PADDED)
    poison(table)
    overwrite(view(table[[field]]))
    cells = [(row, name) for row in range(4) for name in "xyz"]
    cleared = [(row, name) for row, name in cells if not is_failed(table[name][row:][:1])]
    assert cleared == [(row, field) for row in rows]
