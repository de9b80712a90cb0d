import os
import threading
import weakref
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.sparse

import depengine as de
from tests import traces
from tests.cluster.conftest import keeps_tiles_away, left_on_workers
from tests.cluster.tasks import add, process, stall, total
from tests.support import FREE_THREADED, TIMEOUT, eventually, held, nothing


def test_what_runs_where(engine):
    array, here = np.zeros(4), os.getpid()
    writer = de.task(lambda target, source: os.getpid(), writes="target")
    remote = [process(array, 1, {"a": [array]}, process()), writer(array[:2], array[2:])]
    local = [
        process.options(local=True)(),
        process(engine.new_var()),
        process(Path("file")),
        process(bytearray(1)),
        process(np.random.default_rng()),
        process.options(requests=de.ResourceRequest.RANDOM)(),
        writer(array[:3], array[2:]),
        writer([], 0),
        engine.push(lambda op_ctx: os.getpid()),
    ]
    assert here not in {op.result(TIMEOUT) for op in remote}
    assert {op.result(TIMEOUT) for op in local} == {here}


def test_an_object_is_sent_with_the_newest_contents_of_its_arrays(engine):
    box = SimpleNamespace(
        tile=np.zeros(4), matrix=scipy.sparse.coo_array(([1, 2], ([0, 0], [0, 0])))
    )
    with left_on_workers(engine, box.tile):
        add(box.tile, 1)
        whole = de.task(lambda box: (os.getpid(), box.tile.sum() + box.matrix.max()))(box)
        field = de.task(lambda box: (os.getpid(), box.tile.sum()), reads="box.tile")(box)
    assert whole.result(TIMEOUT)[0] != os.getpid() and whole.result()[1] == 7
    assert field.result(TIMEOUT) == (os.getpid(), 4)


@pytest.mark.parametrize("settings", [{"mode": "serial"}, {"mode": "shuffle"}, {"check": True}])
def test_debugging_keeps_tasks_here(client, settings):
    with de.Engine(cluster=client, **settings):
        assert process().result(TIMEOUT) == os.getpid()


def test_only_a_client_will_do():
    with pytest.raises(TypeError, match=r"distributed\.Client, not 'tcp"):
        de.Engine(cluster="tcp://127.0.0.1:8786")


@keeps_tiles_away
def test_a_chain_sends_its_tile_once_and_brings_it_home_once(engine, traffic):
    tile = np.zeros((3, 4))
    with left_on_workers(engine, tile):
        for step in range(100):
            add(tile.T if step % 2 else tile, 1)
    de.wait(tile)
    assert tile.min() == 100 and list(map(len, traffic)) == [1, 1]


def test_successors_are_submitted_before_their_predecessors_finish(engine, tmp_path):
    tile = np.zeros(1)
    stall(tile, str(tmp_path))
    last = process(total(tile))
    eventually(lambda: engine.describe().count("waiting for the cluster") == 3)
    (tmp_path / "go").touch()
    last.result(TIMEOUT)


def test_a_large_array_is_sent_once_for_its_readers_and_again_once_changed(
    engine, traffic, tmp_path
):
    large, gate = np.ones(100_000), np.zeros(1)
    first = stall(gate, str(tmp_path))
    sums = [de.task(lambda large, after: large.sum())(large, first) for _ in range(5)]
    eventually(lambda: engine.describe().count("waiting for the cluster") == 6)
    (tmp_path / "go").touch()
    assert {op.result(TIMEOUT) for op in sums} == {100_000}
    assert [array.size for array in traffic[0]] == [1, 100_000]
    large *= 2
    assert total(large).result(TIMEOUT) == 200_000


@pytest.mark.parametrize("wait", ["result", "all", "group", "close", "launch", "local", "callback"])
def test_every_kind_of_wait_finds_the_array_at_home(client, wait):
    tile = np.zeros(2)
    with de.Engine(cluster=client) as engine:
        if wait == "group":
            with engine.group(), left_on_workers(engine, tile):
                add(tile, 1)
        elif wait == "launch":
            with engine.capture() as graph:
                add(tile, 0.5)
            graph.launch()
            graph.launch().result(TIMEOUT)
        elif wait == "result":
            add(tile, 1).result(TIMEOUT)
        else:
            with left_on_workers(engine, tile):
                add(tile, 1)
            assert tile[0] == 0 or FREE_THREADED  # where it may be home already
            {
                "all": engine.wait_for_all,
                "close": engine.close,
                "local": lambda: total.options(local=True)(tile).result(TIMEOUT),
                "callback": lambda: engine.fence(tile).as_future().result(TIMEOUT),
            }[wait]()
        assert tile.tolist() == [1, 1]


def test_a_task_behaves_on_a_worker_as_it_does_here(engine):
    @de.task
    def countdown(tile: de.InOut, steps, *, scale):
        tile += scale
        de.wait(tile)
        return countdown(tile, steps - 1, scale=scale).result() if steps else np.geterr()["divide"]

    tile = np.zeros(1)
    with np.errstate(divide="raise"):
        assert countdown(tile, 2, scale=2).result(TIMEOUT) == "raise"
    assert tile[0] == 6
    de.task(lambda array: array.fill(0))(tile)
    with pytest.raises(ValueError, match=r"mark what it changes as de\.InOut"):
        de.wait(tile)
    generator = de.task(lambda: np.random.default_rng())()
    for _ in range(2):  # before and after it has finished
        with pytest.raises(de.EngineError, match="using a Generator changes it"):
            de.task(lambda generator: generator.random())(generator).result(TIMEOUT)


def test_arrays_in_defaults_and_results_are_never_stale(engine):
    tile = np.zeros(3)
    masked = engine.push(lambda op_ctx: np.ma.masked_array(tile))
    masked.result(TIMEOUT)
    add(tile, 1)
    assert de.task(lambda tiles=(tile,): tiles[0].sum())().result(TIMEOUT) == 3
    add(tile, 1)
    assert total(masked).result(TIMEOUT) == 6


def test_a_callback_may_wait(engine, tmp_path):
    tile, seen = np.zeros(1), []
    first = stall(tile, str(tmp_path))
    second = total(tile)
    first.add_done_callback(lambda _: seen.append(second.result(TIMEOUT)))
    (tmp_path / "go").touch()
    eventually(lambda: seen == [1])


@keeps_tiles_away
def test_launches_leave_their_tiles_on_the_workers(engine, traffic):
    tile, gate = np.zeros(1), engine.new_var()
    with engine.capture() as graph:
        add(tile, 1)
        engine.push(nothing, writes=gate)
    for _ in range(5):
        with left_on_workers(engine, gate):
            graph.launch()
    de.wait(tile)
    assert tile[0] == 5 and list(map(len, traffic)) == [1, 1]


def test_a_task_leaves_dasks_copy_alone(engine, client, monkeypatch):
    tile, futures, submit = np.zeros(1), [], client.submit

    def submit_and_keep(*args, **options):
        futures.append(future := submit(*args, **options))
        return future

    monkeypatch.setattr(client, "submit", submit_and_keep)
    with left_on_workers(engine, tile):
        add(tile, 1)
        add(tile, 1)
    versions = client.gather([future for future in futures if future.key.startswith("add-")])
    assert [version.arrays[0][0] for version in versions] == [1, 2]


@keeps_tiles_away
def test_dask_forgets_a_long_chain(engine, client, monkeypatch):
    monkeypatch.setattr("depengine.engine.cluster.builder.MOST_DEPTH", 10)
    tile = np.zeros(1)

    def keys():
        return set(client.run_on_scheduler(lambda dask_scheduler: list(dask_scheduler.tasks)))

    def remembered():
        return len(keys() - earlier)

    earlier = keys()  # which other tests' tracebacks hold until a collection
    with left_on_workers(engine, tile):
        for _ in range(100):
            add(tile, 1)
    eventually(lambda: 0 < remembered() <= 12)
    de.wait(tile)
    eventually(lambda: remembered() == 0)
    assert tile[0] == 100


@keeps_tiles_away
def test_a_dropped_array_is_freed_and_never_fetched(engine, traffic):
    tile = np.zeros(1)
    alive = weakref.ref(tile)
    with left_on_workers(engine, tile):
        add(tile, 1)
    del tile
    eventually(lambda: alive() is None)
    de.wait()
    assert traffic[1] == []


def test_a_task_that_is_not_yet_submitted_can_be_cancelled(engine):
    tile = np.zeros(1)
    with held(engine, writes=tile):
        assert add(tile, 1).cancel()
    with pytest.raises(de.DependencyError, match="cancelled"):
        de.wait(tile)


def test_max_pending_holds_pushes_back(client):
    with de.Engine(cluster=client, max_pending=4) as engine:
        tile = np.zeros(1)
        for _ in range(30):
            add(tile, 1)
            assert engine.stats()["pending"] + engine.stats()["running"] <= 4
    assert tile[0] == 30


def test_a_trace_has_a_track_for_each_worker(engine, file, tmp_path):
    tiles = np.zeros((2, 1))
    with engine.trace(file):
        for tile in tiles:
            stall(tile, str(tmp_path))
        eventually(lambda: len(list(tmp_path.glob("*.pid"))) == 2)
        (tmp_path / "go").touch()
    names = traces.track_names(file)
    tracks = {names[op["tid"]] for op in traces.events(file, cat="op")}
    assert len(tracks) == 2 and all(track.startswith("Dask worker") for track in tracks)


def test_closing_ends_its_threads(client):
    with de.Engine(cluster=client):
        process()
    assert [t.name for t in threading.enumerate() if "depengine-landing" in t.name] == []


def test_a_compiled_graph_runs_here_on_what_the_cluster_wrote(engine):
    array, seen = np.zeros(4), []
    note = de.task(lambda source: seen.append((os.getpid(), source.sum())))
    with engine.capture() as graph:
        note(array)
        add(array, 1)
    with held(engine, writes=array):
        add(array, 1)
        graph.compile().launch(times=2)
        after = total(array)
    assert after.result(TIMEOUT) == 12
    assert seen == [(os.getpid(), 4), (os.getpid(), 8)]
