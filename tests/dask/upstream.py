"""A pytest plugin that runs Dask's own tests on `de.dask_get`. `make test-dask` loads it."""

import inspect

import dask
import dask.array.utils
import dask.bag.utils
import pytest

import depengine as de

# These start a distributed cluster, which looks for a network interface and listens on it.
ON_A_CLUSTER = {"test_from_delayed_future", "test_p2p_as_delayed"}
# This gives Dask's multiprocessing scheduler a pool, and looks for the files that it leaves.
OTHER_SCHEDULERS = {"test_temporary_directory"}
# These expect a warning to be raised as an error.
NEED_ERRORS = {"test_nanquantile_all_nan", "test_zarr_risky_shards_warns"}

computations = []


def counted_get(dsk, keys, **options):
    computations.append(None)
    return de.dask_get(dsk, keys, **options)


def pytest_addoption(parser):
    parser.addoption("--scheduler", help="one of Dask's own to compare with, such as threads")
    parser.addoption("--keep-all", action="store_true", help="deselect only the network's tests")


def pytest_configure(config):
    scheduler = config.getoption("scheduler") or counted_get
    dask.config.set(scheduler=scheduler)
    # Most tests compute through these helpers, whose default is Dask's serial scheduler.
    for helper in dask.array.utils.assert_eq, dask.bag.utils.assert_eq:
        parameters = inspect.signature(helper).parameters.values()
        defaults = {one.name: one.default for one in parameters if one.default is not one.empty}
        assert defaults["scheduler"] == "sync"
        helper.__defaults__ = tuple((defaults | {"scheduler": scheduler}).values())


def pytest_collection_modifyitems(config, items):
    names = ON_A_CLUSTER if config.getoption("keep_all") else ON_A_CLUSTER | OTHER_SCHEDULERS
    kept, left_out = [], []
    for item in items:
        if item.originalname in NEED_ERRORS:
            item.add_marker(pytest.mark.filterwarnings("error"), append=False)
        is_left_out = item.originalname in names or item.get_closest_marker("network")
        (left_out if is_left_out else kept).append(item)
    config.hook.pytest_deselected(items=left_out)
    items[:] = kept


@pytest.fixture(autouse=True)
def nothing_is_left_on_the_engine():
    yield
    counts = de.current_engine().stats()
    assert (counts["pending"], counts["running"], counts["unreported"]) == (0, 0, 0)


def pytest_terminal_summary(terminalreporter):
    terminalreporter.write_line(f"de.dask_get ran {len(computations)} graphs")
