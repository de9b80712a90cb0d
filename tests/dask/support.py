class Chunk:
    """A value that a weak reference can watch."""


def inc(x):
    return x + 1


def fail(*inputs):
    raise ValueError("the first")


def chain(length, name="x"):
    """The value of each key is its index."""
    return {(name, 0): (int,)} | {(name, n): (inc, (name, n - 1)) for n in range(1, length)}


def assert_idle(engine):
    counts = engine.stats()
    assert (counts["pending"], counts["running"], counts["unreported"]) == (0, 0, 0)
