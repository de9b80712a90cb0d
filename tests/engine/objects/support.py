import pytest

import depengine as de
from tests.support import Boom, held

read = de.task(lambda x: None)
write = de.task(lambda x: None, writes="x")


@de.task
def spoil(x: de.InOut):
    raise Boom


def role(call, thing):
    """What `call()` declares about `thing`, as an engine in serial mode shows it."""
    engine, is_free = de.current_engine(), []
    for mark in ("reads", "writes"):
        gate = de.task(lambda x, _: None, **{mark: "x"})
        with held(engine) as first:
            gate(thing, first)
            is_free.append(call().done())
    return {(True, True): "none", (True, False): "reads", (False, False): "writes"}[tuple(is_free)]


def roles(whole, part):
    """What a reader and a writer of `whole` do to `part`."""
    return role(lambda: read(whole), part), role(lambda: write(whole), part)


FOLLOWS_THE_MARK, ONLY_READ, APART = ("reads", "writes"), ("reads", "reads"), ("none", "none")


def fails(thing, after):
    """Whether `thing` is failed once a writer of `after` has raised."""
    with pytest.raises(Boom):
        spoil(after).result(0)
    error = read(thing).exception(0)
    de.clear_failure()
    return isinstance(error, de.DependencyError)
