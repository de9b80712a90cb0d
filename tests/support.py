"""Ways to force an order of events, and to run what might hang in a process of its own."""

import gc
import subprocess
import sys
import sysconfig
import textwrap
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

import depengine as de

TIMEOUT = 30
FREE_THREADED = bool(sysconfig.get_config_var("Py_GIL_DISABLED"))
MODES = ["threaded", "serial", "shuffle"]

needs_compiled = pytest.mark.skipif(not de.COMPILED, reason="a promise of the compiled build")
needs_interpreted = pytest.mark.skipif(de.COMPILED, reason="a check of the interpreted build")


class Boom(Exception):
    pass


def nothing(op_ctx, *args):
    pass


def boom(op_ctx, text="boom"):
    raise Boom(text)


class Gate:
    """An op's function that holds its worker until opened."""

    def __init__(self):
        self._entered = threading.Event()
        self._opened = threading.Event()

    def __call__(self, op_ctx=None, *args):
        self._entered.set()
        assert self._opened.wait(TIMEOUT)

    def wait_until_entered(self):
        assert self._entered.wait(TIMEOUT)

    def open(self):
        self._opened.set()


@contextmanager
def occupied(engine, **declarations):
    """Keep an op running on a worker throughout the block."""
    gate = Gate()
    op = engine.push(gate, name="gate", **declarations)
    try:
        gate.wait_until_entered()
        yield op
    finally:
        gate.open()


def started(engine, **declarations):
    """Push an async op, in any mode, and return it with its context once it has started."""
    contexts = []
    marker = []

    def start(op_ctx):
        contexts.append(op_ctx)
        marker.append(True)

    op = engine.push_async(start, **{"name": "held", **declarations})
    while not marker:
        engine.push(nothing).result(TIMEOUT)  # shuffle mode runs ops only during a wait
    return op, contexts.pop()


@contextmanager
def held(engine, **declarations):
    """Keep an op unfinished throughout the block, without a worker."""
    op, op_ctx = started(engine, **declarations)
    try:
        yield op
    finally:
        op_ctx.async_on_complete()


def eventually(condition):
    """For what another thread is bound to do, but gives no signal of."""
    deadline = time.monotonic() + TIMEOUT
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.001)
        if FREE_THREADED:
            gc.collect()  # or an object waits for the idle thread that made it to free it


@contextmanager
def in_thread(fn, *args):
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(fn, *args)
        yield future
        future.result(TIMEOUT)


@contextmanager
def no_collection():
    gc.collect()
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


def blocks_leaked(step, batches=20, batch=100):
    """Per step. Lows are compared, since without the GIL the count spikes now and then."""

    def blocks_after_a_batch(is_last):
        for _ in range(batch):
            step()
        if is_last and FREE_THREADED:
            gc.collect()  # An idle thread does not free the objects that others have dropped.
        return sys.getallocatedblocks()

    _warming_up, before, after = (
        min(blocks_after_a_batch(index == batches - 1) for index in range(batches))
        for _ in range(3)
    )
    return (after - before) / (batches * batch)


def notes(error):
    return "\n".join(getattr(error, "__notes__", ()))


def next_line():
    """The push site of a push on the line after this call."""
    frame = sys._getframe(1)
    return f"{frame.f_code.co_filename}:{frame.f_lineno + 1}"


def script(source):
    prelude = "import os, signal, sys, threading\nimport depengine as de\n"
    forks_quietly = "-Wignore:This process:DeprecationWarning"
    return [sys.executable, "-u", forks_quietly, "-c", prelude + textwrap.dedent(source)]


def run(command, status=0, **options):
    result = subprocess.run(
        command, capture_output=True, encoding="utf-8", timeout=3 * TIMEOUT, **options
    )
    assert result.returncode == status, result.stdout + result.stderr
    return result


def run_script(source, status=0, **options):
    return run(script(source), status, **options)
