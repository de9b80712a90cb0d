import random
from itertools import product

import numpy as np
import pytest

import depengine as de
from tests.engine.arrays.test_neighbours import check_wide_program
from tests.engine.arrays.test_overlap import conflict
from tests.engine.arrays.test_random_programs import check_random_program
from tests.engine.arrays.views import SIZE, random_view
from tests.gpu.support import DOWNLOAD, GPU, launch, need_two_gpus, push, settled, values
from tests.support import TIMEOUT, eventually, nothing


def test_the_overlap_test_agrees_with_numpy(cupy):
    rng, host, device = random.Random(0), np.arange(SIZE), cupy.arange(SIZE)
    for a, b in product([random_view(rng) for _ in range(40)], repeat=2):
        assert conflict(a(device), b(device)) == np.shares_memory(a(host), b(host))


@pytest.mark.parametrize("seed", range(6))
def test_random_programs_equal_the_sequential_run(engine, mode, gpu, cupy, seed):
    if mode == "threaded":
        gpu.fall_behind()
    check_random_program(engine, seed, cupy.arange(SIZE), cupy.asnumpy)


@pytest.mark.parametrize("seed", range(4))
def test_views_that_overlap_many_others_equal_the_sequential_run(threaded, gpu, cupy, seed):
    gpu.fall_behind()
    check_wide_program(threaded, seed, cupy, cupy.asnumpy)


def test_an_op_runs_where_its_arrays_and_op_arguments_are(engine, cupy):
    need_two_gpus()
    where = de.task(lambda *args: de.current_op().run_ctx.ctx)
    x = de.empty(4, float, "gpu:1")
    with engine.activate():
        ops = [where(x), where([where(x)]), where(np.zeros(1)), where.options(ctx="cpu")(x)]
        ops.append(engine.push(lambda op_ctx: op_ctx.run_ctx.ctx, reads=x))
    one, host = de.gpu(1), de.cpu()
    assert [op.result(TIMEOUT) for op in ops] == [one, one, host, host, one]


def test_results_pass_between_tasks_without_the_host_waiting(threaded, gpu, cupy):
    twice = de.task(lambda x: x + x)
    with threaded.activate(), gpu.stalls() as stall:
        op = de.task(lambda x: (stall(), x + x)[1])(settled(cupy, 1))
        op = twice.options(prop=DOWNLOAD)(twice(op))
        eventually(lambda: threaded.describe().count("launched") == 3)
    assert values(op.result(TIMEOUT)) == {8}


def test_a_dependency_through_a_host_array_waits_for_the_device(threaded, gpu, cupy):
    x, host = settled(cupy, 3), de.empty(8, float, "cpu_pinned")
    with gpu.stalls() as stall:
        launch(threaded, lambda: (stall(), x.get(out=host, blocking=False)), writes=host)
        reader = push(threaded, lambda: host[0], reads=host)
        eventually(lambda: "launched" in threaded.describe())
        threaded.push(nothing).result(TIMEOUT)
        assert reader.state == "pending"
    assert reader.result(TIMEOUT) == 3


PLACES = ["cpu", "cpu_pinned", "gpu:0", "gpu:1"]


@pytest.mark.parametrize(("source", "target"), list(product(PLACES, repeat=2)))
@pytest.mark.parametrize("odd", ["nothing", "src", "dst", "dtype", "an Op"])
def test_copy_in_every_direction(threaded, cupy, source, target, odd):
    if "gpu:1" in (source, target):
        need_two_gpus()
    expected, result = np.arange(6.0).reshape(2, 3), np.zeros((2, 3))
    src = (
        de.empty((2, 6), float, source)[:, ::2] if odd == "src" else de.empty((2, 3), float, source)
    )
    dst = de.empty((3, 2), float, target).T if odd == "dst" else de.empty((2, 3), float, target)
    if odd == "dtype":
        dst = de.empty((2, 3), "f4", target)
    with threaded.activate():
        de.copy(src, expected)
        de.copy(dst, de.task(lambda x: x + 0)(src) if odd == "an Op" else src)
        de.copy(result, dst)
        de.wait(result, timeout=TIMEOUT)
    assert np.array_equal(result, expected)


def test_copies_overlap_compute(threaded, gpu, cupy):
    x, host = settled(cupy, 0), de.empty(8, float, "cpu_pinned")
    with threaded.activate(), gpu.stalls() as stall:
        for _ in range(2):
            launch(threaded, stall)
        de.copy(x, np.ones(8))
        de.copy(host, x).result(TIMEOUT)
    assert host[0] == 1


def test_check_mode_sees_gpu_arrays(make_engine, cupy):
    with make_engine(check=True).activate(), pytest.raises(de.EngineError, match=r"de\.InOut"):
        de.task(lambda x: x.fill(1)).options(ctx=GPU)(settled(cupy, 0)).result(TIMEOUT)
