"""Shares are ratios of samples, so they do not depend on how busy the machine is."""

import ctypes
import threading
import time

import pytest

from depengine.engine.runtime import gil_sampler
from tests.support import nothing, run_script
from tests.traces import events, load, ops

needs_sampler = pytest.mark.skipif(not gil_sampler.CAN_SAMPLE, reason="the GIL is not sampled")


def for_samples(count, step):
    end = gil_sampler.samples_taken() + count
    while gil_sampler.samples_taken() < end:
        step()


def python(op_ctx=None, count=100):
    for_samples(count, int)


def c_with_gil(op_ctx):
    for_samples(100, lambda: ctypes.PyDLL(None).usleep(20_000))


def without_gil(op_ctx):
    for_samples(100, lambda: time.sleep(0.02))


def share(event):
    return event["args"]["gil"] / event["dur"]


@needs_sampler
@pytest.mark.parametrize(("fn", "expected"), [(python, 1), (c_with_gil, 1), (without_gil, 0)])
def test_an_op_alone_has_its_time_with_the_gil(engine, file, fn, expected):
    with engine.trace(file):
        engine.push(fn, name="op")
    assert share(ops(file)["op"]) == pytest.approx(expected, abs=0.3)


@needs_sampler
def test_an_op_that_holds_it_for_a_part_of_its_time(single, file):
    def mixed(op_ctx):
        began = gil_sampler.samples_taken()
        without_gil(op_ctx)
        python(count=gil_sampler.samples_taken() - began)

    with single.trace(file):
        single.push(mixed)
    assert 0.25 < share(*events(file, cat="op")) < 0.75


@needs_sampler
def test_another_threads_time_is_not_the_ops(single, file):
    entered, done = threading.Event(), threading.Event()
    with single.trace(file):
        single.push(lambda op_ctx: (entered.set(), done.wait()), name="asleep")
        entered.wait()
        python(count=300)
        done.set()
        single.push(nothing)
    asleep, header = ops(file)["asleep"], load(file)["otherData"]
    assert share(asleep) < 0.3
    assert header["gil"][str(asleep["args"]["thread"])][0] > header["gil"][str(asleep["tid"])][0]


@needs_sampler
def test_threads_may_end_and_the_process_may_fork_while_it_samples(file):
    run_script(f"""
        import os, threading, warnings
        import depengine as de

        warnings.simplefilter("ignore")
        with de.Engine(2) as engine, engine.trace({str(file)!r}):
            for _ in range(200):
                thread = threading.Thread(target=engine.push, args=[lambda op_ctx: None])
                thread.start()
                thread.join()
            engine.wait_for_all()
            if not (child := os.fork()):
                with de.Engine(1) as own, own.trace({str(file)!r} + ".child"):
                    own.push(lambda op_ctx: None)
                os._exit(0)
            assert os.waitpid(child, 0)[1] == 0
    """)
    assert len(events(file, cat="op")) == 200


@needs_sampler
def test_sampling_goes_on_when_a_threads_dict_outlives_it(file):
    """From Python 3.12, a sanitizer would report a read of the freed thread state."""
    run_script(f"""
        import gc, threading
        import depengine as de
        from depengine.engine.runtime.gil_sampler import samples_held, samples_taken

        def spin():
            before, end = samples_held(), samples_taken() + 20
            while samples_taken() < end:
                pass
            counts.append(samples_held() - before)
            kept.append(gc.get_objects())

        counts, kept = [], []
        with de.Engine(1) as engine, engine.trace({str(file)!r}):
            for _ in range(5):
                thread = threading.Thread(target=spin)
                thread.start()
                thread.join()
        assert len(counts) == 5 and all(counts)
    """)


@pytest.mark.skipif(gil_sampler.CAN_SAMPLE, reason="the GIL is sampled")
def test_a_build_that_cannot_measure_it_says_nothing(engine, file):
    with engine.trace(file):
        engine.push(nothing, name="op")
    assert "gil" not in ops(file)["op"]["args"] and "gil" not in load(file)["otherData"]
