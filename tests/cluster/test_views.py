import pickle
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided, sliding_window_view

import depengine as de
from depengine.engine.cluster.pickling import Pickler
from tests.support import TIMEOUT

ROW, LARGE = np.arange(10_000.0), np.arange(1e6).reshape(1000, 1000)
PADDED = np.dtype("i1,f8", align=True)

# Each view comes with the number of bytes under it.
VIEWS = {
    "broadcast": (np.broadcast_to(ROW, (200, 10_000)), 80_000),
    "scalar": (np.broadcast_to(1.5, (500, 500)), 8),
    "windows": (sliding_window_view(ROW, 200), 80_000),
    "reversed": (sliding_window_view(ROW[::-1], 200)[::-1].T, 80_000),
    "dilated": (sliding_window_view(ROW, 600)[::3, ::2], 80_000),
    "column": (LARGE[:, 3], 8000),
    "broadcast column": (np.broadcast_to(LARGE[:, 3:4], (1000, 100)), 8000),
    "windows of a column": (sliding_window_view(LARGE[:, 3], 100), 8000),
    "windows of a tile": (sliding_window_view(LARGE[:50, :50], (9, 9)), 20_000),
    "separate windows": (sliding_window_view(ROW, 2)[::100], 1600),
    "writable": (sliding_window_view(ROW.copy(), 200, writeable=True), 80_000),
    "records": (sliding_window_view(np.ones(1000, "c16"), 50).view(PADDED), 16_000),
    "dates": (sliding_window_view(np.arange(1000).astype("M8[s]"), 50), 8000),
}


class Subclass(np.ndarray):
    pass


def assert_same(found, view):
    assert (type(found), found.shape, found.dtype) == (type(view), view.shape, view.dtype)
    assert found.flags.writeable == view.flags.writeable and np.array_equal(found, view)


@pytest.fixture
def sizes(client, monkeypatch):
    """The pickled size of each message that leaves the driver or comes home."""
    sizes, submit, gather = [], client.submit, client.gather

    def measured_submit(fn, *args, **options):
        sizes.append(len(pickle.dumps([arg for arg in args if not hasattr(arg, "key")])))
        return submit(fn, *args, **options)

    def measured_gather(futures):
        found = gather(futures)
        sizes.append(len(pickle.dumps(found)))
        return found

    monkeypatch.setattr(client, "submit", measured_submit)
    monkeypatch.setattr(client, "gather", measured_gather)
    return sizes


@pytest.mark.parametrize("kind", VIEWS)
def test_a_view_travels_at_the_size_of_its_elements(engine, sizes, kind):
    view, size = VIEWS[kind]
    echo = de.task(lambda value: value)
    first = echo(view)
    early = echo(first)
    assert_same(first.result(TIMEOUT), view)
    assert_same(early.result(TIMEOUT), view)
    assert_same(echo(first).result(TIMEOUT), view)
    assert_same(echo({"key": [view]}).result(TIMEOUT)["key"][0], view)
    assert_same(echo(SimpleNamespace(view=view)).result(TIMEOUT).view, view)
    assert_same(de.task(lambda: view)().result(TIMEOUT), view)
    assert size <= max(sizes) < size + 4000


@pytest.mark.parametrize(
    "view",
    [
        np.broadcast_to(np.array(["a", "b" * 40], np.dtypes.StringDType()), (5000, 2)),
        sliding_window_view(np.arange(200).astype(object), 100),
        np.broadcast_to(np.ones(10).view(Subclass), (1000, 10), subok=True),
        np.ma.masked_array(sliding_window_view(ROW[:200], 100)),
        np.ma.masked_array(*(np.broadcast_to(row, (5000, 2)) for row in ([1, 2], [True, False]))),
    ],
    ids=["strings", "objects", "subclass", "unmasked", "masked"],
)
def test_other_kinds_of_array_stay_compact(view):
    packed = Pickler.dumps(view)
    assert len(packed) < 4000 and pickle.loads(packed).tolist() == view.tolist()
    assert_same(pickle.loads(packed), view)


def test_any_strides_keep_their_values_and_never_grow():
    random = np.random.default_rng(0)
    memory = random.integers(0, 2**15, 4000, np.int16)
    for _ in range(2000):
        axes = random.integers(0, 5)
        shape, strides = random.integers(0, 9, axes), random.integers(-12, 13, axes)
        view = as_strided(memory[2000:], shape, strides, writeable=bool(random.integers(2)))
        packed = Pickler.dumps(view)
        assert_same(pickle.loads(packed), view)
        assert len(packed) < view.nbytes + 700


def test_a_write_through_an_overlapping_view_acts_as_it_would_locally(engine):
    memory = np.zeros(1000)

    @de.task
    def set_first_row(view: de.InOut):
        view[0] = 1
        return view.sum()

    assert set_first_row(as_strided(memory, (2, 10), (0, 800))).result(TIMEOUT) == 20
    assert memory.sum() == 10
