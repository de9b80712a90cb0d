"""What the patterns share."""

import threading
from contextlib import contextmanager, suppress

import depengine as de

SIZES = {}


def pattern(size):
    """Register a pattern, with the smaller of its two sizes."""

    def register(fn):
        SIZES[fn] = size
        return fn

    return register


class Expected(Exception):
    pass


def nothing(op_ctx):
    pass


def fail(op_ctx):
    raise Expected


@de.task
def read(x):
    pass


@de.task
def update(x: de.InOut):
    pass


@de.task
def overwrite(x: de.Out):
    pass


@de.task
def fail_to_update(x: de.InOut):
    raise Expected


def new_engine(**settings):
    """It has no limit on pending ops, which would hide a scan over them."""
    return de.Engine(2, max_pending=None, **settings)


@contextmanager
def failing_engine(**settings):
    """An engine that may end with unreported failures."""
    with suppress(Expected, de.DependencyError), new_engine(**settings) as engine:
        yield engine


@contextmanager
def held(engine, **targets):
    """Keep an op unfinished throughout the block, without a worker."""
    contexts, has_started = [], threading.Event()

    def start(op_ctx):
        contexts.append(op_ctx)
        has_started.set()

    op = engine.push_async(start, **targets)
    while not has_started.is_set():
        engine.push(nothing).result()  # Shuffle mode runs ops only during a wait.
    try:
        yield op
    finally:
        contexts.pop().async_on_complete()
