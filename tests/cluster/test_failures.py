import linecache
import os
import signal
import threading
import traceback

import dask
import numpy as np
import pytest
from distributed import Future

import depengine as de
from depengine.engine.cluster.builder import TaskBuilder
from tests import probes
from tests.cluster.conftest import keeps_tiles_away, left_on_workers, started_cluster
from tests.cluster.tasks import add, process, spoil, stall, total
from tests.support import (
    TIMEOUT,
    Boom,
    eventually,
    needs_compiled,
    next_line,
    notes,
    run_script,
)


def test_an_error_arrives_as_itself_and_skips_what_needs_it(engine, tmp_path):
    tile, other = np.zeros(1), np.zeros(1)
    stall(tile, str(tmp_path))
    site = next_line()
    spoil(tile)
    later = [add(tile, 1), add(other, total(tile))]
    eventually(lambda: engine.stats()["running"] == 5)
    (tmp_path / "go").touch()
    with pytest.raises(Boom, match="remote") as caught:
        de.wait(other)
    assert site in notes(caught.value)
    frame, line = list(traceback.walk_tb(caught.value.__traceback__))[-1]
    assert linecache.getline(frame.f_code.co_filename, line).strip() == 'raise Boom("remote")'
    assert [op.state for op in later] == ["skipped", "skipped"]
    de.clear_failure()
    assert (total(tile).result(TIMEOUT), total(other).result(TIMEOUT)) == (1, 0)


def test_what_cannot_be_pickled_is_named(engine):
    lock = threading.Lock()
    with pytest.raises(TypeError, match=r"its argument 'args\[0\]'.*local=True"):
        process(lock).result(TIMEOUT)
    with pytest.raises(TypeError, match="its function"):
        de.task(lambda: lock.locked())().result(TIMEOUT)
    with pytest.raises(TypeError, match="result cannot be pickled"):
        de.task(lambda: threading.Lock())().result(TIMEOUT)


def test_killing_a_worker_changes_no_result(engine, client, tmp_path):
    tiles = np.zeros((4, 10))
    for step in range(20):
        add(tiles[step % 4], total(tiles[(step + 1) % 4]) if step > 8 else 1)
        if step == 12:
            stall(tiles[0], str(tmp_path))
    eventually(lambda: list(tmp_path.glob("*.pid")))
    os.kill(int(next(tmp_path.glob("*.pid")).stem), signal.SIGKILL)
    (tmp_path / "go").touch()
    de.wait(tiles)

    expected = np.zeros((4, 10))
    for step in range(20):
        expected[step % 4] += expected[(step + 1) % 4].sum() if step > 8 else 1
        expected[0] += step == 12
    assert np.array_equal(tiles, expected)
    client.wait_for_workers(2, TIMEOUT)


@pytest.mark.parametrize(
    "loss", ["client.close()", "client.cluster.sync(client.cluster.scheduler.close)"]
)
@keeps_tiles_away
def test_a_lost_cluster_fails_the_waits(loss, tmp_path):
    result = run_script(f"""
        import numpy as np
        from tests.cluster.conftest import left_on_workers, started_cluster
        from tests.cluster.tasks import add, stall
        from tests.support import eventually

        with started_cluster() as client:
            engine = de.Engine(cluster=client)
            de.set_default_engine(engine)
            away, busy, later = np.zeros((3, 1))
            with left_on_workers(engine, away):
                add(away, 1)
            stall(busy, {str(tmp_path)!r})
            add(busy, 1)
            eventually(lambda: engine.describe().count("for the cluster") == 2)
            {loss}
            add(later, 1)
            for array in (busy, away, later):
                try:
                    de.wait(array)
                except de.EngineError as error:
                    print("Dask cluster was lost" in str(error))
            engine.close()
            os._exit(0)
    """)
    assert result.stdout == "True\n" * 3


def test_readers_of_another_view_of_a_failed_tile_do_not_run(engine, tmp_path):
    tile, outputs = np.ones(8), np.zeros((12, 8))
    stall(tile, str(tmp_path))
    spoil(tile)
    readers = [add(output, tile[::-1]) for output in outputs]
    eventually(lambda: engine.stats()["running"] >= 3)
    (tmp_path / "go").touch()
    with pytest.raises(Boom):
        de.wait()
    assert {op.state for op in readers} == {"skipped"} and not outputs.any()


@pytest.mark.parametrize("local", [False, True])
@keeps_tiles_away
def test_a_lost_tile_is_a_failure_like_any_other(engine, client, local):
    lost, kept = np.zeros(1), np.zeros(1)
    with left_on_workers(engine, [lost, kept]):
        add.options(name="doomed")(lost, 1)
        add(kept, 1)
    assert lost[0] == 0
    client.cancel([Future(key, client) for key in list(client.futures) if "doomed" in key])
    with pytest.raises(de.EngineError, match="lost a task or its data") as caught:
        de.wait()
    assert "'doomed'" in notes(caught.value) and kept[0] == 1
    with pytest.raises(de.DependencyError, match="doomed"):
        total.options(local=local)(lost).result(TIMEOUT)
    de.task(np.copyto, overwrites=0).options(local=local)(lost, 7)
    de.wait()
    assert lost[0] == 7


def test_a_task_that_keeps_killing_its_worker_fails_and_its_readers_are_skipped():
    with (
        dask.config.set({"distributed.scheduler.allowed-failures": 0}),
        started_cluster() as client,
        de.Engine(cluster=client),
    ):
        tile = np.zeros(1)
        crash = de.task(lambda tile: os._exit(1), writes="tile")(tile)
        reader = total(tile)
        with pytest.raises(de.EngineError, match="KilledWorker"):
            de.wait(timeout=TIMEOUT)
        assert (crash.state, reader.state) == ("failed", "skipped")
        client.wait_for_workers(2, TIMEOUT)


def test_finished_writes_come_home_at_exit(tmp_path):
    run_script(f"""
        import numpy as np
        from distributed import Client
        from tests.cluster.conftest import left_on_workers
        from tests.cluster.tasks import add

        client = Client(n_workers=1, host="127.0.0.1", dashboard_address="127.0.0.1:0")
        de.set_default_engine(de.Engine(cluster=client))
        array = np.memmap({str(tmp_path / "file")!r}, np.uint8, "w+", shape=2)
        with left_on_workers(de.current_engine(), array):
            add(np.asarray(array), 1)
    """)
    assert (tmp_path / "file").read_bytes() == b"\1\1"


@needs_compiled
def test_ctrl_c_tears_no_push_of_a_remote_task_nor_its_wait(engine):
    tile = np.zeros(1)

    def push_and_wait():
        add(tile, 1)
        engine.wait_for_var(tile, TIMEOUT)

    assert probes.interpreted_calls_under_the_lock(push_and_wait) == []
    assert tile[0] == 1


def test_a_task_is_skipped_if_its_op_fails_just_before_it_is_sent(engine, monkeypatch, tmp_path):
    tile, submit = np.zeros(1), TaskBuilder.submit

    def submit_late(builder, binding, args):
        if args[0] is not tile:
            (tmp_path / "go").touch()
            eventually(lambda: args[0].state == "failed")
        return submit(builder, binding, args)

    monkeypatch.setattr(TaskBuilder, "submit", submit_late)
    stall(tile, str(tmp_path))
    reader = de.task(lambda value: (tmp_path / "ran").touch())(spoil(tile))
    with pytest.raises(Boom):
        de.wait(timeout=TIMEOUT)
    assert reader.state == "skipped" and not (tmp_path / "ran").exists()
