from functools import partial

import pytest

import depengine as de
from tests import probes
from tests.gpu.support import GPU, launch, push, run_gpu_script, settled, values
from tests.support import (
    TIMEOUT,
    Boom,
    boom,
    eventually,
    needs_compiled,
    nothing,
)


def test_an_op_that_raises_finishes_on_its_event(threaded, gpu, cupy):
    x, var = settled(cupy, 0), threaded.new_var()
    with gpu.stalls() as stall:
        op = launch(threaded, lambda: (stall(), x.fill(1), boom(None)), writes=var)
        successor = push(threaded, x.fill, 2, writes=var)
        eventually(lambda: "launched" in threaded.describe())
        assert (op.state, successor.state) == ("running", "pending")
    with pytest.raises(Boom):
        threaded.wait_for_var(var, TIMEOUT)
    assert (successor.state, values(x)) == ("skipped", {1})


def test_a_missing_device_is_refused_at_the_push(engine):
    with pytest.raises(de.DeviceError, match="the device is missing"):
        engine.push(nothing, ctx=de.gpu(de.num_gpus()))


def test_a_dropped_async_callback_fails_the_op(engine):
    with pytest.raises(de.EngineError, match="garbage-collected"):
        engine.push_async(nothing, ctx=GPU).result(TIMEOUT)


def test_a_fatal_error_fails_every_op_of_the_device_and_cpu_work_goes_on(mode):
    result = run_gpu_script(f"""
        engine, contexts = de.Engine(mode={mode!r}), []
        var = engine.new_var()
        never = engine.push_async(contexts.append, ctx="gpu")
        gate = engine.push_async(contexts.append)
        while len(contexts) < 2:
            engine.push(id).result()
        ops = [never, engine.push(lambda _: gpu.trap(), reads=gate, writes=var, ctx="gpu")]
        ops += [engine.push(id, writes=var, ctx="gpu") for _ in range(50)]
        ops += [engine.push(id, reads=never, ctx="gpu"), engine.push(id, reads=var)]
        next(c for c in contexts if c.get_stream() is None).async_on_complete()
        print(*{{type(op.exception(30)).__name__ for op in ops[:-1]}}, ops[-1].exception(30) and 1)
        try:
            engine.push(id, ctx="gpu")
        except de.DeviceError as error:
            print("needs a new process" in str(error))
        print(engine.push(lambda _: "cpu").result())
        engine.close()
    """)
    assert result.stdout.split() == ["DeviceError", "1", "True", "cpu"]


def test_pending_gpu_ops_finish_at_exit(mode):
    result = run_gpu_script(f"""
        engine, x = de.Engine(mode={mode!r}), gpu.cupy.zeros(1)
        var = engine.new_var()
        for _ in range(100):
            engine.push(lambda _: (gpu.delay(), x.__iadd__(1)), writes=var, ctx="gpu")
        engine.push(lambda _: print(x.get()[0]), reads=var)
    """)
    assert (result.stdout, result.stderr) == ("100.0\n", "")


def test_a_forked_child_is_told_to_spawn_and_the_parent_goes_on():
    result = run_gpu_script("""
        engine = de.Engine()
        with gpu.stalls() as stall:
            op = engine.push(lambda _: (stall(), gpu.cupy.ones(8))[1], ctx="gpu")
            while "launched" not in engine.describe():
                pass
            if not (pid := os.fork()):
                try:
                    engine.push(id, ctx="gpu")
                except de.DeviceError as error:
                    print("spawn" in str(error), de.num_gpus(), engine.push(lambda _: 1).result())
                engine.close()
                os._exit(0)
            os.waitpid(pid, 0)
        print(op.result().get()[0])
    """)
    assert (result.stdout, result.stderr) == ("True 0 1\n1.0\n", "")


def test_ctrl_c_ends_a_wait_for_the_device():
    result = run_gpu_script("""
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        with de.Engine() as engine, gpu.stalls() as stall:
            op = engine.push(lambda _: stall(), ctx="gpu")
            try:
                signal.setitimer(signal.ITIMER_REAL, 0.1)
                op.result()
            except KeyboardInterrupt:
                print(op.done())
        print(op.state, threading.active_count())
    """)
    assert result.stdout == "False\ndone 1\n"


def test_a_fault_that_a_push_finds_fails_the_waiting_ops():
    result = run_gpu_script("""
        engine, contexts = de.Engine(), []
        op = engine.push_async(contexts.append, ctx="gpu")
        while "async_on_complete" not in engine.describe():
            pass
        try:
            gpu.trap()
            gpu.cupy.cuda.get_current_stream().synchronize()
        except RuntimeError:
            try:
                engine.push(id, ctx="gpu").result()
            except de.DeviceError:
                print(type(op.exception(30)).__name__)
    """)
    assert result.stdout == "DeviceError\n"


@needs_compiled
def test_ctrl_c_tears_no_push_of_a_gpu_op(threaded, tmp_path):
    runs = []
    with threaded.trace(tmp_path / "trace.json"):
        push = partial(threaded.push, runs.append, ctx="gpu")
        assert probes.interpreted_calls_under_the_lock(push) == []
    assert len(runs) == 1
