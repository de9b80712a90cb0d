"""Random programs over the CPU and every GPU, against running them in order on the host."""

import random
from contextlib import suppress

import numpy as np
import pytest

import depengine as de
from tests.support import TIMEOUT, Boom

ARRAYS = 8


def fetch(xp, array):
    """A copy of a GPU array on the device of the running op."""
    if xp is np:
        return array.get()
    copy = xp.empty(array.shape, array.dtype)
    copy.data.copy_from_device_async(array.data, array.nbytes)
    return copy


def mix(op_ctx, gpu, sources, target, uses_aux, ending):
    xp = op_ctx.run_ctx.xp
    if xp is not np:
        gpu.delay()
    total = fetch(xp, target) * 3
    with op_ctx.get_gpu_aux_stream() as aux:
        parts = []
        for source in sources:
            if uses_aux:
                with aux.get_stream():
                    parts.append(fetch(xp, source) + 1)
            else:
                parts.append(fetch(xp, source) + 1)
            uses_aux = not uses_aux
    for part in parts:
        total = (total + part) % 1_000_003
    if xp is np:
        with target.device:
            target.set(total)
            gpu.cupy.cuda.get_current_stream().synchronize()
    else:
        target.data.copy_from_device_async(total.data, total.nbytes)
    if ending == "raise":
        raise Boom
    if ending == "complete":
        op_ctx.async_on_complete()


@pytest.mark.parametrize("seed", range(12))
def test_results_and_failures_equal_the_sequential_run(engine, mode, gpu, cupy, seed):
    rng = random.Random(seed)
    devices = [de.gpu(index) for index in range(min(de.num_gpus(), 2))]
    arrays = [de.empty(4, np.int64, rng.choice(devices)) for _ in range(ARRAYS)]
    for array in arrays:
        with array.device:
            array.fill(1)
            cupy.cuda.get_current_stream().synchronize()
    variables = [engine.new_var() for _ in arrays]
    expected, failed, states = [1] * ARRAYS, set(), []
    if mode == "threaded":
        gpu.fall_behind()

    for _ in range(12):
        with engine.bulk(rng.choice([0, 0, 4])):
            place = {"ctx": rng.choice([de.cpu(), *devices * 3])}
            for _ in range(6):
                if rng.random() < 0.5:
                    place = {"ctx": rng.choice([de.cpu(), *devices * 3])}
                    place["prop"] = rng.choice([*de.FnProperty, *[de.FnProperty.NORMAL] * 4])
                *reads, write = rng.sample(range(ARRAYS), rng.randint(1, 3))
                ending = rng.choices(["return", "complete", "raise"], [30, 8, 1])[0]
                push = engine.push_async if ending == "complete" else engine.push
                args = gpu, [arrays[i] for i in reads], arrays[write], rng.random() < 0.5, ending
                targets = {"reads": [variables[i] for i in reads], "writes": variables[write]}
                op = push(mix, *args, **targets, **place)
                if failed & {*reads, write}:
                    state = "skipped"
                else:
                    state = "failed" if ending == "raise" else "done"
                    expected[write] *= 3
                    for index in reads:
                        expected[write] = (expected[write] + expected[index] + 1) % 1_000_003
                if state != "done":
                    failed.add(write)
                states.append((op, state))
        if rng.random() < 0.5:
            engine.clear_failure()
            failed.clear()

    with suppress(Boom):
        engine.wait_for_all(TIMEOUT)
    assert [op.state for op, _ in states] == [state for _, state in states]
    assert [array.get().tolist() for array in arrays] == [[value] * 4 for value in expected]
