import pytest

from tests.support import run_script

CHILD = """
        def in_child(fn):
            if not (pid := os.fork()):
                signal.alarm(30)
                fn()
                os._exit(0)
            assert os.waitpid(pid, 0)[1] == 0
"""


def test_the_child_has_a_working_empty_engine(mode):
    result = run_script(f"""{CHILD}
        def child():
            assert engine.describe() == "no unfinished ops"
            engine.wait_for_all()
            engine.wait_to_write(only_read)
            try:
                engine.wait_for_var(written)
            except de.DependencyError as error:
                assert "parent" in str(error)
                engine.push(lambda _: print("child"), overwrites=written)
            engine.close()

        engine, contexts = de.Engine(2, mode={mode!r}), []
        written, only_read = engine.new_var(), engine.new_var()
        first = engine.push_async(contexts.append)
        while not contexts:
            engine.push(id).result()
        engine.push(lambda _: print("parent"), reads=[first, only_read], writes=written)
        in_child(child)
        contexts[0].async_on_complete()
        engine.close()
    """)
    assert result.stdout.split() == ["child", "parent"]


def test_forking_beside_a_busy_pusher():
    result = run_script(f"""{CHILD}
        def push():
            while not stop.is_set():
                engine.push(id, writes=var)

        engine, stop = de.Engine(2), threading.Event()
        var = engine.new_var()
        threading.Thread(target=push).start()
        for _ in range(20):
            in_child(lambda: engine.push(lambda _: print("ran"), overwrites=var).result())
        stop.set()
    """)
    assert result.stdout.split() == ["ran"] * 20


def test_an_op_may_use_a_process_pool(mode):
    result = run_script(f"""
        import multiprocessing

        def square(n):
            return engine.push(lambda _: n * n).result()

        def fan_out(op_ctx):
            with multiprocessing.get_context("fork").Pool(2) as pool:
                return pool.map(square, range(4))

        with de.Engine(mode={mode!r}) as engine:
            print(engine.push(fan_out).result())
    """)
    assert result.stdout == "[0, 1, 4, 9]\n"


def test_the_blas_cap_holds_in_the_child():
    result = run_script(f"""{CHILD}
        from threadpoolctl import threadpool_info

        def limit(op_ctx):
            return max(pool["num_threads"] for pool in threadpool_info())

        with de.Engine(blas_threads=1) as engine:
            in_child(lambda: print(engine.push(limit).result()))
    """)
    assert result.stdout == "1\n"


@pytest.mark.parametrize(
    ("module", "first_use"),
    [
        ("concurrent.futures.process", "de.task(int)().result()"),
        ("trio", "de.current_engine().push(later).result()"),
        ("threadpoolctl", "de.Engine(blas_threads=1).close()"),
    ],
)
def test_forking_while_another_thread_sets_the_library_up(module, first_use):
    result = run_script(f"""{CHILD}
        async def later(op_ctx):
            pass

        def use():
            {first_use}

        class PauseImport:
            def find_spec(self, name, *args):
                if name == {module!r} and not is_importing.is_set():
                    is_importing.set()
                    is_forking.wait()

        is_importing, is_forking = threading.Event(), threading.Event()
        os.register_at_fork(before=is_forking.set)
        sys.meta_path.insert(0, PauseImport())
        threading.Thread(target=use).start()
        assert is_importing.wait(30)
        in_child(lambda: use() or print("ran"))
    """)
    assert result.stdout == "ran\n"
