import os
import signal
import subprocess
import sys
import textwrap

import pytest

from tests.support import TIMEOUT, run, run_script, script


def test_pending_ops_finish_at_exit(mode, tmp_path):
    run_script(
        f"""
        engine = de.Engine(2, mode={mode!r})
        var, file = engine.new_var(), open("lines", "w", buffering=1)
        if {mode!r} == "threaded":
            ending = threading.Event()
            engine.push(lambda _: ending.wait(), writes=var)
            threading._register_atexit(ending.set)
        for index in range(100):
            engine.push(lambda _, index: print(index, file=file), index, writes=var)
        """,
        cwd=tmp_path,
    )
    assert (tmp_path / "lines").read_text().split() == [str(index) for index in range(100)]


def test_an_unreported_failure_is_logged_once_at_exit(mode):
    result = run_script(f"""
        engine = de.Engine(mode={mode!r})
        engine.push(lambda _: 1 / 0, name="divide")
    """)
    assert "'divide' pushed at <string>:5" in result.stderr
    assert result.stderr.count("Traceback") == 1


def test_objects_that_outlive_their_engine_exit_quietly(mode):
    result = run_script(f"""
        with de.Engine(mode={mode!r}) as engine:
            var = engine.new_var()
            op = engine.push(lambda op_ctx: op_ctx, writes=var)
        del engine
    """)
    assert result.stderr == ""


def test_a_stalled_exit_names_the_op_and_ctrl_c_ends_it():
    command = script("""
        de.engine.lifecycle._EXIT_STALL_SECONDS = 0.1
        signal.signal(signal.SIGINT, signal.default_int_handler)
        engine, contexts = de.Engine(), []
        engine.push_async(contexts.append, name="forgotten")
    """)
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert "still waiting at exit" in process.stderr.readline()
            assert "'forgotten' pushed at" in process.stderr.readline()
            process.send_signal(signal.SIGINT)
            assert process.wait(TIMEOUT) == 0
        finally:
            process.kill()


def test_a_daemon_thread_that_keeps_pushing_does_not_hold_up_the_exit():
    result = run_script("""
        def push():
            while True:
                engine.push(lambda _: going.set(), writes=var)

        engine, going = de.Engine(max_pending=8), threading.Event()
        var = engine.new_var()
        threading.Thread(target=push, daemon=True).start()
        print(going.wait())
    """)
    assert result.stdout == "True\n"


def test_pending_ops_may_still_use_a_pool():
    result = run_script("""
        engine, ending = de.Engine(), threading.Event()
        from concurrent.futures import ThreadPoolExecutor
        from tests.probes import has_wait_for_all

        def save(op_ctx):
            pool.submit(op_ctx.async_on_complete)
            print("saved")

        def stall(op_ctx):
            while not has_wait_for_all(engine):
                pass

        pool = ThreadPoolExecutor(1)
        engine.push_async(save, reads=engine.push(stall))
    """)
    assert (result.stdout, result.stderr) == ("saved\n", "")


@pytest.mark.parametrize("engine", ["started", "closed", "none"])
@pytest.mark.parametrize("order", ["before", "after"])
def test_an_exit_hook_may_push(mode, engine, order):
    result = run_script(
        f"""
        import atexit

        def register():
            atexit.register(de.task(lambda: 1 / 0))
            atexit.register(de.task(lambda: print("flushed")))

        if {order!r} == "before":
            register()
        if {engine!r} != "none":
            de.task(int)().result()
        if {engine!r} == "closed":
            de.current_engine().close()
        if {order!r} == "after":
            register()
        """,
        env={**os.environ, "DEPENGINE_MODE": mode},
    )
    assert result.stdout == "flushed\n"
    assert "failed with ZeroDivisionError" in result.stderr


def test_a_thread_that_outlives_the_main_thread_may_push(mode):
    result = run_script(f"""
        def late():
            threading.main_thread().join()
            engine.push(lambda _: print("ran"))

        engine = de.Engine(2, mode={mode!r})
        threading.Thread(target=late).start()
    """)
    assert (result.stdout, result.stderr) == ("ran\n", "")


LATE_CALLS = {
    "thread": """
        import threading
        threading.Thread(target=lambda: (threading.main_thread().join(), late())).start()
    """,
    "exit hook": """
        import atexit, threading
        atexit.register(late)
    """,
    "pool": """
        import threading
        from concurrent.futures import ThreadPoolExecutor
        ending = threading.Event()
        ThreadPoolExecutor(1).submit(lambda: (ending.wait(), late()))
        threading._register_atexit(ending.set)
    """,
}


def run_late(first, call, **options):
    source = f"""
        {first}
        def late():
            import depengine as de
            de.task(print)("ran")
    """
    return run([sys.executable, "-c", textwrap.dedent(source) + textwrap.dedent(call)], **options)


@pytest.mark.parametrize("first", ["", "import depengine"])
@pytest.mark.parametrize("caller", LATE_CALLS)
def test_the_first_import_or_task_may_come_after_the_main_thread_has_ended(caller, first):
    result = run_late(first, LATE_CALLS[caller])
    assert (result.stdout, result.stderr) == ("ran\n", "")


def test_an_exit_hook_may_be_the_first_to_import_threading():
    environment = {**os.environ, "DEPENGINE_MODE": "shuffle"}  # Only the exit runs the op.
    result = run_late("", "import atexit; atexit.register(late)", env=environment)
    assert (result.stdout, result.stderr) == ("ran\n", "")


def test_a_finaliser_at_shutdown_runs_its_op_or_is_refused_aloud():
    result = run_script("""
        class Flusher:
            def __del__(self, push=de.Engine(2).push, write=os.write):
                push(lambda _: write(1, b"ran"))

        flusher = Flusher()
    """)
    assert result.stdout == "ran" or "the engine is closed" in result.stderr


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_child_process_finishes_its_ops(method, tmp_path):
    (tmp_path / "job.py").write_text(
        "import depengine as de\n"
        "def job():\n"
        "    for index in range(100):\n"
        "        de.current_engine().push(lambda _: print('ran', end='', flush=True))\n"
    )
    source = f"""
        import multiprocessing, job

        de.task(int)().result()
        multiprocessing.get_context({method!r}).Process(target=job.job).start()
    """
    assert run_script(source, cwd=tmp_path).stdout == "ran" * 100


@pytest.mark.parametrize(
    ("handlers", "times"),
    [
        ("logging.FileHandler('log', 'w')", 1),
        ("logging.FileHandler('log', 'w'), logging.StreamHandler()", 1),
        ("", 1),
        ("logging.NullHandler()", 0),
    ],
)
def test_a_failure_after_logging_has_shut_down_reaches_stderr(handlers, times, tmp_path):
    result = run_script(
        f"""
        import atexit, logging

        logging.basicConfig(handlers=[{handlers}])
        atexit.register(lambda: (logging.shutdown(), engine.push(lambda _: 1 / 0, name="late")))
        engine = de.Engine(mode="serial")
        """,
        cwd=tmp_path,
    )
    assert result.stderr.count("Traceback") == times
    assert ("'late'" in result.stderr) == bool(times)
