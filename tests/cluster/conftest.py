import contextlib

import pytest
from distributed import Client, LocalCluster

import depengine as de
from tests.support import FREE_THREADED, TIMEOUT, eventually, held

keeps_tiles_away = pytest.mark.skipif(
    FREE_THREADED, reason="without the GIL a dropped Op is freed late, so its tiles come home"
)


@contextlib.contextmanager
def left_on_workers(engine, gate):
    """Run the block's pushes, which must follow `gate`, to their end without waiting on them.

    They start only once their Ops have been dropped, as a held Op brings its tiles home.
    """
    with held(engine, writes=gate):
        yield
    eventually(lambda: (stats := engine.stats())["pending"] + stats["running"] == 0)


@contextlib.contextmanager
def started_cluster():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as client:
        yield client


@pytest.fixture(scope="package")
def client():
    with started_cluster() as client:
        yield client


@pytest.fixture
def engine(client):
    with de.Engine(2, cluster=client) as engine:
        yield engine
        engine.wait_for_all(TIMEOUT)


@pytest.fixture
def traffic(client, monkeypatch):
    """The arrays that leave the driver and that come home."""
    sent, fetched = [], []
    submit, gather = client.submit, client.gather

    def counted_submit(fn, *args, **options):
        sent.extend(array for arg in args for array in getattr(arg, "arrays", ()))
        return submit(fn, *args, **options)

    def counted_gather(futures):
        found = gather(futures)
        fetched.extend(array for outputs in found for array in outputs.arrays)
        return found

    monkeypatch.setattr(client, "submit", counted_submit)
    monkeypatch.setattr(client, "gather", counted_gather)
    return sent, fetched
