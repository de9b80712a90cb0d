"""The parts of other libraries' objects. Those of PyTorch are in tests/test_pytorch.py."""

import numpy as np
import pytest
import scipy.sparse

import depengine as de
from tests.engine.objects.support import (
    APART,
    FOLLOWS_THE_MARK,
    ONLY_READ,
    fails,
    read,
    role,
    roles,
)
from tests.engine.objects.test_parts import Box
from tests.support import TIMEOUT, held


def test_a_masked_array_is_its_data_and_its_mask(serial):
    masked = np.ma.array(np.ones(4), mask=np.zeros(4, bool))
    for part in (masked.data[:1], masked.mask[:1]):
        assert roles(masked, part) == roles(Box(masked), part) == FOLLOWS_THE_MARK
        assert fails(part, after=masked)
    assert roles(masked[2:], masked.mask[:2]) == APART


@pytest.mark.parametrize("kind", ["array", "matrix"])
@pytest.mark.parametrize("form", ["csr", "csc", "bsr", "coo", "dia", "lil"])
def test_a_sparse_matrix_is_its_arrays(serial, form, kind):
    matrix = getattr(scipy.sparse, f"{form}_{kind}")(np.eye(3))
    names = ["data", "indices", "indptr", "row", "offsets", "rows"]
    for part in [getattr(matrix, name) for name in names if hasattr(matrix, name)]:
        assert roles(matrix, part) == FOLLOWS_THE_MARK
        assert fails(part, after=matrix)


def test_a_sparse_dict_is_passed_as_it_is(serial):
    matrix = scipy.sparse.dok_array(np.eye(3))
    assert de.task(lambda m: m.sum())(matrix).result(0) == 3
    assert roles(matrix, matrix) == FOLLOWS_THE_MARK


def unsorted(form="csr"):
    if form == "coo":
        return scipy.sparse.coo_array(([1.0, 2.0], ([0, 0], [1, 1])))
    return getattr(scipy.sparse, f"{form}_array")(([1.0, 2.0], [1, 0], [0, 2, 2]), (2, 2))


@pytest.mark.parametrize("form", ["csr", "csc", "coo"])
def test_a_matrix_that_reading_would_sort_is_changed_by_use(serial, form):
    matrix = unsorted(form)
    for whole in (matrix, Box(matrix)):
        assert role(lambda: read(whole), matrix.data) == "writes"  # noqa: B023
    assert de.task(lambda m: 1 / 0)(matrix).exception(0)
    assert de.task(lambda m: m.sum_duplicates())(matrix).state == "done"
    assert role(lambda: read(matrix), matrix.data) == "reads"


def test_a_matrix_is_not_scanned_while_it_is_being_written(serial):
    matrix = scipy.sparse.csr_array(([1.0, 2.0], [0, 1], [0, 2, 2]), (2, 2))

    @de.task
    def swap(matrix: de.InOut, gate):
        matrix.indices[:] = 1, 0

    with held(serial) as gate:
        swap(matrix, gate)
        read(matrix)
    assert not matrix.has_canonical_format


def test_consumers_do_not_share_a_result_that_reading_would_sort(serial):
    made = de.task(unsorted)()
    assert de.task(lambda m: m.max())(made).result(0) == 2
    assert made.result().indices.tolist() == [1, 0]


def test_an_xarray_object_is_its_data_and_reads_its_coordinates(serial):
    xarray = pytest.importorskip("xarray")
    data = np.zeros((2, 4))
    array = xarray.DataArray(data, {"t": [0, 1], "height": ("x", np.arange(4.0))}, ("t", "x"))
    height = array.height.data
    for whole in (array, array.to_dataset(name="a"), array.isel(t=0)):
        assert roles(whole, data[0]) == FOLLOWS_THE_MARK
        assert roles(whole, height) == ONLY_READ
        assert fails(data[0], after=whole) and not fails(height, after=whole)
    assert roles(array.variable, data) == FOLLOWS_THE_MARK
    assert role(lambda: de.task(id, writes=0)(array.isel(t=0)), data[1]) == "none"


def test_xarray_data_is_not_loaded(serial):
    xarray, dask_array = pytest.importorskip("xarray"), pytest.importorskip("dask.array")
    lazy = dask_array.ones(4).map_blocks(lambda block: 1 / 0, dtype=float, meta=np.ones(0))
    assert de.task(len)(xarray.DataArray(lazy)).result(0) == 4


def test_two_handles_of_an_h5py_dataset_conflict(serial, tmp_path, monkeypatch):
    h5py = pytest.importorskip("h5py")
    monkeypatch.chdir(tmp_path)
    with h5py.File("data.h5", "w") as file, h5py.File(tmp_path / "data.h5", "r+") as again:
        file["group/a"], file["group/b"] = np.zeros(2), np.zeros(2)
        for other in (again["group"]["a"], file, tmp_path / "data.h5"):
            assert roles(file["group/a"], other) == FOLLOWS_THE_MARK
        assert roles(file["group/a"], file["group/b"]) == APART
        assert fails(again["group/a"], after=file["group/a"])
        closed = file["group/a"]
    assert roles(closed, closed) == FOLLOWS_THE_MARK


@pytest.mark.parametrize("is_in_memory", [False, True])
def test_two_handles_of_a_zarr_array_conflict(serial, tmp_path, is_in_memory):
    zarr = pytest.importorskip("zarr")
    store = zarr.storage.MemoryStore() if is_in_memory else tmp_path
    group = zarr.open_group(store, mode="w")
    a, b = (group.create_array(name, shape=2, dtype="f8") for name in "ab")
    again = zarr.open_array(store, path="a") if is_in_memory else zarr.open_array(tmp_path / "a")
    assert roles(a, again) == FOLLOWS_THE_MARK
    assert roles(a, b) == APART
    assert fails(again, after=a)


def test_an_array_that_refuses_to_be_exported_goes_by_identity(serial):
    array = pytest.importorskip("pyarrow").array(["a", None])
    assert roles(array, array) == FOLLOWS_THE_MARK


def test_a_numba_function_is_not_entered(serial):
    kernel = pytest.importorskip("numba").njit(lambda x: x + 1)
    assert de.task(lambda box: box.item(1))(Box(kernel)).result(TIMEOUT) == 2
    assert roles(Box(kernel), Box(kernel)) == APART


def test_an_estimator_is_its_fitted_arrays(serial):
    model = pytest.importorskip("sklearn.linear_model").Ridge().fit(np.eye(2), [0, 1])
    assert roles(model, model.coef_) == FOLLOWS_THE_MARK
