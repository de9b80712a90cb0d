"""Work that other interfaces bring: the jobs of an executor, and Dask's graphs."""

import functools
from concurrent.futures import as_completed

import depengine as de
from tests.support import TIMEOUT, Boom


def combine(salt, *inputs):
    return functools.reduce(lambda total, value: (total * 31 + value) % 1_000_003, inputs, salt)


def random_tree(rng, depth):
    children = rng.randrange(4) if depth else 0
    return rng.randrange(100), [random_tree(rng, depth - 1) for _ in range(children)]


def evaluate(map_, tree):
    salt, children = tree
    return combine(salt, *map_(functools.partial(evaluate, map_), children))


def executor(engine, rng, ledger):
    """Jobs wait for jobs of their own, fail and are cancelled."""
    trees, started, futures = [random_tree(rng, 2) for _ in range(12)], [], {}
    failing = rng.sample(range(len(trees)), rng.randrange(3))

    def job(index):
        started.append(index)
        return ledger.fail() if index in failing else evaluate(pool.map, trees[index])

    with engine.executor() as pool:
        for index in range(len(trees)):
            future = pool.submit(job, index)
            if not (index not in failing and rng.random() < 0.15 and future.cancel()):
                futures[future] = index
        for future in as_completed(futures, TIMEOUT) if rng.random() < 0.5 else futures:
            if futures[future] in failing:
                assert ledger.has_failed(future)
            else:
                assert future.result(TIMEOUT) == evaluate(map, trees[futures[future]])
    assert sorted(started) == list(futures.values())
    ledger.count("executor jobs", len(started))


def dask_graphs(engine, rng, ledger):
    import dask

    size = rng.randrange(1, 40)
    inputs = [rng.sample(range(node), min(node, rng.randrange(4))) for node in range(size)]
    failing, started, expected = rng.choice([None] * 4 + [rng.randrange(size)]), [], []

    def call(node, *values):
        started.append(node)
        return ledger.fail() if node == failing else combine(node, *values)

    calls = []
    for node, sources in enumerate(inputs):
        given = [calls[source] for source in sources]  # Random keys would fill a cache of Dask's.
        calls.append(dask.delayed(call, name="call")(node, *given, dask_key_name=f"call-{node}"))
        expected.append(combine(node, *[expected[source] for source in sources]))
    try:
        found = dask.compute(*calls, scheduler=de.dask_get, num_workers=rng.choice([None, 1, 2]))
    except Boom as error:
        ledger.report(error)
        assert not any(failing in inputs[node] for node in started)
    else:
        assert failing is None
        assert (list(found), sorted(started)) == (expected, list(range(size)))
    ledger.count("Dask tasks", len(started))
