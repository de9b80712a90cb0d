"""Containers of any depth, awkward results, and annotations with several marks."""

import sys
import types

import numpy as np
import pytest

import depengine as de
from depengine.engine.arrays.parts import claims_of
from depengine.engine.tasks.marks import Mark, mark_in
from tests.support import TIMEOUT, held

DEPTH = 30_000


@pytest.fixture(autouse=True)
def serial(make_engine):
    with make_engine(mode="serial").activate() as engine:
        yield engine


def nest(value, wrap):
    for _ in range(DEPTH):
        value = wrap(value)
    return value


@de.task
def innermost(value):
    for _ in range(DEPTH):
        value = value[0]
    return value


@pytest.mark.parametrize("wrap", [lambda x: (x,), lambda x: [x], lambda x: {0: x}])
def test_containers_may_be_nested_to_any_depth(serial, wrap):
    data = np.zeros(1)
    made = serial.push(lambda _: nest(data, wrap))
    with held(serial, writes=data):
        ops = [innermost(nest(data, wrap)), innermost(made)]
        assert not any(op.done() for op in ops)
    de.wait(made, nest(data, wrap), timeout=TIMEOUT)
    for op in ops:
        assert op.result(0).base is data


def test_a_captured_task_takes_a_deep_container(serial):
    seen = []
    with serial.capture() as graph:
        one = serial.push(lambda _: 1)
        de.task(lambda x: seen.append(x))(innermost(nest(one, lambda x: (x,))))
    graph.launch()
    de.wait(timeout=TIMEOUT)
    assert seen == [1]


def test_a_result_may_contain_its_own_op(engine):
    box = [np.zeros(1)]
    made = engine.push(lambda _: box)
    made.result(TIMEOUT).extend([made, box])
    assert de.task(len)(made).result(TIMEOUT) == 3
    with engine.activate():
        assert de.task(len)(made).result(TIMEOUT) == 3


def refuse(*args, **kwargs):
    raise RuntimeError


@pytest.mark.parametrize(
    "awkward",
    [
        type("Lazy", (), {"__getattr__": refuse})(),
        type("Export", (), {"__dlpack__": refuse, "__dlpack_device__": lambda _: (1, 0)})(),
        type("Path", (), {"__fspath__": refuse})(),
        type("Meta", (type,), {"__hash__": refuse})("Unhashable", (), {})(),
    ],
    ids=["lookup", "dlpack", "path", "hash"],
)
def test_an_awkward_item_hides_no_array_beside_it(serial, awkward):
    data = np.zeros(1)
    made = serial.push(lambda _: [awkward, data, awkward])
    with held(serial, writes=data):
        reader = de.task(len)(made)
        assert not reader.done()
    assert reader.result(0) == 3


def test_a_container_that_refuses_iteration_hides_no_array():
    data = np.zeros(1)
    result = type("Closed", (list,), {"__iter__": refuse})([data])
    assert any(claim.holder is data for claim in claims_of(result))


def test_a_scan_does_not_swallow_memory_errors():
    class Greedy:
        def __fspath__(self):
            raise MemoryError

    with pytest.raises(MemoryError):
        claims_of([Greedy()])


@pytest.mark.parametrize("name", ["torch", "cupy"])
def test_a_library_may_be_half_imported(monkeypatch, name):
    monkeypatch.setitem(sys.modules, name, types.ModuleType(name))
    assert de.task(lambda *args: len(args))(object(), bytearray(1)).result(0) == 2


@pytest.mark.parametrize(
    ("annotation", "expected"),
    [
        (de.In[int] | de.Out[str], Mark.InOut),
        (tuple[de.Out, de.In], Mark.InOut),
        (de.Out[de.InOut[int]], Mark.InOut),
        (tuple[de.Out[int], de.Out[str]] | None, Mark.Out),
        ("tuple[de.In[Missing], Out]", Mark.InOut),
        ("Tree", Mark.Out),
        ("Loop", None),
    ],
)
def test_the_marks_in_an_annotation_add_up(annotation, expected):
    namespace = {"de": de, "Tree": list["Tree"] | de.Out[int], "Loop": "Loop"}  # noqa: F821
    assert mark_in(annotation, namespace) is expected


@pytest.mark.skipif(sys.version_info < (3, 12), reason="needs the type statement")
def test_a_type_statement_may_be_recursive_or_generic():
    exec("type Tree = list[Tree] | de.Out[int]\ntype Two[T] = tuple[T, T]", names := {"de": de})
    assert mark_in(names["Tree"], {}) is Mark.Out
    assert mark_in(names["Two"][de.InOut[int]], {}) is Mark.InOut
