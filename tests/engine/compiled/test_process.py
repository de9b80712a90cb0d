"""A launch and the life of its process: Ctrl-C, exit, forks and a broken engine."""

import textwrap
from pathlib import Path

import numpy as np
import pytest

import depengine as de
from tests.engine.compiled.kernels import compiled, native
from tests.support import TIMEOUT, eventually, needs_compiled, run_script

ROOT = Path(__file__).parents[3]
PRELUDE = """
import time
import numpy as np
from tests.engine.compiled.kernels import compiled, native

data = np.zeros((4, 1), np.uint64)

def counting(engine):
    return compiled(engine, lambda: [native("mix")(1, row[:0], row) for row in data])

def until_running():
    while not data.all():
        time.sleep(0.001)
"""


def output_of(source, **options):
    return run_script(PRELUDE + textwrap.dedent(source), cwd=ROOT, **options).stdout


def test_ctrl_c_stops_a_launch(mode):
    assert "stopped" in output_of(f"""
        threading.Thread(target=lambda: (until_running(), os.kill(os.getpid(), 2))).start()
        try:
            with de.Engine(2, mode={mode!r}) as engine:
                counting(engine).launch(times=10**15).result()
        except KeyboardInterrupt:
            print("stopped", engine.closed)
    """)


def test_a_launch_finishes_at_exit(mode):
    assert output_of(f"""
        engine = de.Engine(2, mode={mode!r})
        counting(engine).launch(times=1000)
        expected = sum(3**n for n in range(1000)) % 2**64
        engine.push(lambda _: print(data[0, 0] == expected), reads=data)
    """).split() == ["True"]


def test_a_child_can_launch_a_graph_that_was_running_at_the_fork():
    assert (
        output_of("""
        engine = de.Engine(3)
        graph = counting(engine)
        op = graph.launch(times=10**15)
        until_running()
        for _ in range(5):
            if (child := os.fork()) == 0:
                assert "belongs to the parent" in str(op.exception())
                engine.clear_failure()
                data[:] = 0
                graph.launch(times=2).result()
                del graph
                engine.close()
                os._exit(int(data.sum()))
            print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
        op.cancel()
    """).split()
        == ["16"] * 5
    )


def test_the_child_of_a_step_runs_no_further_step(mode):
    assert output_of(f"""
        engine, children = de.Engine(2, mode={mode!r}), []
        var, parent = engine.new_var(), os.getpid()

        def pushes():
            engine.push(lambda _: children.append(os.fork()), writes=var)
            engine.push(lambda _: print("step"), writes=var)

        error = compiled(engine, pushes).launch().exception()
        if os.getpid() != parent:
            os._exit(0)
        print(error, os.waitpid(children[0], 0)[1])
    """).split() == ["step", "None", "0"]


def test_a_broken_engine_stops_its_launch():
    engine, data = de.Engine(2), np.zeros(1, np.uint64)
    op = compiled(engine, lambda: native("mix")(1, data[:0], data)).launch(times=10**15)
    eventually(data.any)
    engine._scheduler.lock.fail(MemoryError())
    with pytest.raises(de.EngineError, match="broken"):
        op.result(TIMEOUT)
    eventually(lambda: engine.stats()["threads"] <= 1)


@needs_compiled
def test_workers_go_to_sleep_after_a_launch(threaded):
    data = np.zeros((8, 1), np.uint64)
    graph = compiled(threaded, lambda: [native("mix")(1, row[:0], row) for row in data])
    graph.launch(times=100).result(TIMEOUT)
    eventually(lambda: threaded._router.normal.workers.active == 0)
