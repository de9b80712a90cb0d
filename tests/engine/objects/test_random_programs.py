"""Random nests of objects, containers, cycles and views, against sequential execution."""

import random
from types import SimpleNamespace

import numpy as np
import pytest

import depengine as de
from tests.support import TIMEOUT

MODULUS = 1_000_003
NAMES = ("a", "b", "c")


class Plain:
    pass


class Slotted:
    __slots__ = (*NAMES, "count")


class Declared:
    def __depengine_parts__(self):
        return [getattr(self, name) for name in NAMES]


def build(rng):
    """Return the base arrays, and all the nodes of a nest that is built over them."""
    bases = [np.arange(12).reshape(3, 4) + 100 * index for index in range(6)]
    cuts = [np.s_[:], np.s_[:1], np.s_[1:], np.s_[:, ::2], np.s_[:, 1], np.s_[2, 1:]]
    nodes = [rng.choice(bases)[rng.choice(cuts)] for _ in range(24)]
    objects = []
    for _ in range(14):
        kind = rng.choice([Plain, Slotted, Declared, SimpleNamespace, list, dict, tuple])
        children = rng.choices(nodes, k=len(NAMES))
        if kind in (list, tuple):
            nodes.append(kind(children))
        elif kind is dict:
            nodes.append(dict(zip(NAMES, children, strict=True)))
        else:
            objects.append(kind())
            for name, child in zip(Slotted.__slots__, [*children, 0], strict=True):
                setattr(objects[-1], name, child)
            nodes.append(objects[-1])
    for thing in rng.sample(objects, min(2, len(objects))):
        thing.c = rng.choice(nodes[24:])  # This may close a cycle.
    return bases, nodes


def is_object(node):
    return not isinstance(node, (np.ndarray, list, tuple, dict))


def children_of(node):
    if is_object(node):
        return [getattr(node, name) for name in NAMES]
    return [] if isinstance(node, np.ndarray) else node.values() if type(node) is dict else node


def reach(roots):
    """A task may get copies of containers and views, so only objects are told apart."""
    found, seen = list(roots), set()
    for node in found:
        if not (is_object(node) and id(node) in seen):
            seen.add(id(node))
            found += children_of(node)
    unique = {id(node): node for node in found if is_object(node)}
    return [node for node in found if isinstance(node, np.ndarray)], list(unique.values())


def digest(roots):
    arrays, objects = reach(roots)
    total = 0
    for number in [int(array.sum()) for array in arrays] + [thing.count for thing in objects]:
        total = (total * 31 + number) % MODULUS
    return total


def change(roots, salt):
    arrays, objects = reach(roots)
    for array in arrays:
        array[...] = (array * 3 + salt) % MODULUS
    for thing in objects:
        thing.count = (thing.count * 3 + salt) % MODULUS


def look(x, salt):
    return digest([x])


def mix(x, y: de.InOut, salt):
    change([y], digest([x]) + salt)


def with_fields(read, written):
    def step(x, salt):
        total = digest([getattr(x, read)]) + x.count
        change([getattr(x, written)], total + salt)
        return total

    return step, {"reads": [f"x.{read}", "x.count"], "writes": [f"x.{written}"]}


def random_calls(rng, nodes, has_marks):
    objects = [node for node in nodes if is_object(node)]
    for salt in range(60):
        read, written = rng.sample(NAMES, 2)
        thing = rng.choice(objects or [None])
        # With a cycle back to the object, the task would see both the copy and the original.
        if has_marks and thing is not None and rng.random() < 0.4:
            inside = reach([getattr(thing, read), getattr(thing, written)])[1]
            if not any(node is thing for node in inside):
                yield *with_fields(read, written), (thing, salt)
        elif rng.random() < 0.5:
            yield look, {}, (rng.choice(nodes), salt)
        else:
            yield mix, {}, (*rng.choices(nodes, k=2), salt)


def run(seed, has_marks, call):
    rng = random.Random(seed)
    bases, nodes = build(rng)
    results = [call(fn, marks)(*args) for fn, marks, args in random_calls(rng, nodes, has_marks)]
    return bases, nodes, results


@pytest.mark.parametrize("has_marks", [False, True])
@pytest.mark.parametrize("seed", range(12))
def test_results_equal_the_sequential_run(engine, seed, has_marks, eager_switching):
    expected_bases, expected_nodes, expected = run(seed, has_marks, lambda fn, marks: fn)
    with engine.activate():
        bases, nodes, ops = run(seed, has_marks, lambda fn, marks: de.task(fn, **marks))
        for node, oracle in zip(nodes[::-1], expected_nodes[::-1], strict=True):
            de.wait(node, timeout=TIMEOUT)
            assert digest([node]) == digest([oracle])
    assert [op.result(TIMEOUT) for op in ops] == expected
    assert np.array_equal(bases, expected_bases)
