"""An object stands for the arrays and the mutable objects that can be reached from it."""

import collections
import dataclasses
import functools
import logging
import math
import queue
import random
import sys
import threading
import warnings
from pathlib import Path
from types import MappingProxyType, SimpleNamespace

import attrs
import numpy as np
import pytest

import depengine as de
from depengine import operators
from depengine.engine.arrays.parts import claims_of
from tests.engine.objects.support import (
    APART,
    FOLLOWS_THE_MARK,
    ONLY_READ,
    fails,
    read,
    role,
    roles,
    spoil,
    write,
)
from tests.support import TIMEOUT, Boom, held
from tests.traces import events


class Box:
    def __init__(self, item=None, **more):
        self.item = item
        vars(self).update(more)

    def method(self):
        pass


class Slotted:
    __slots__ = ("__private", "unset")

    def __init__(self, item):
        self.__private = item


class Declared:
    def __init__(self, parts, other=None):
        self.parts, self.other = parts, other

    def __depengine_parts__(self):
        yield from self.parts


@dataclasses.dataclass(frozen=True, slots=True)
class Frozen:
    item: object


def in_object_array(item):
    array = np.empty((2, 2), object)
    array[1, 0] = item
    return array


def on_a_subclass(base):
    def wrap(item):
        thing = type("Subclass", (base,), {})()
        thing.item = item
        return thing

    return wrap


WRAPPERS = {
    "instance": Box,
    "slots": Slotted,
    "frozen": Frozen,
    "made dataclass": dataclasses.make_dataclass("Made", ["item"]),
    "attrs": attrs.make_class("Attrs", ["item"], slots=True),
    "namespace": lambda item: SimpleNamespace(item=item),
    "named tuple": collections.namedtuple("Named", "item"),
    "list": lambda item: [1, item],
    "dict": lambda item: {object(): item},
    "set": lambda item: {Box(item)},
    "frozenset": lambda item: Box(frozenset([Box(item)])),
    "key": lambda item: Box({Box(item): 1}),
    "values": lambda item: {0: item}.values(),
    "mapping proxy": lambda item: MappingProxyType({0: item}),
    "deque": lambda item: collections.deque([item]),
    "ordered dict": lambda item: collections.OrderedDict(key=item),
    "user dict": lambda item: collections.UserDict(key=item),
    "chain map": lambda item: collections.ChainMap({}, {"key": item}),
    "list attribute": on_a_subclass(list),
    "dict attribute": on_a_subclass(dict),
    "object array": in_object_array,
    "method": lambda item: Box(item).method,
    "builtin method": lambda item: [item].append,
    "partial": lambda item: functools.partial(print, item),
    "partial keyword": lambda item: functools.partial(print, end=item),
    "declared": lambda item: Declared([item]),
    "bound task": lambda item: type("Model", (Box,), {"step": de.task(Box.method)})(item).step,
}
wrappers = pytest.mark.parametrize("wrap", WRAPPERS.values(), ids=WRAPPERS)


@wrappers
@pytest.mark.parametrize("nest", [lambda x: x, Box, lambda x: [Frozen((x,))]])
def test_the_mark_applies_to_the_arrays_inside(serial, wrap, nest):
    data = np.zeros(4)
    whole = nest(wrap(data[:2]))
    assert roles(whole, data[1:]) == FOLLOWS_THE_MARK
    assert roles(whole, data[2:]) == APART


@wrappers
@pytest.mark.parametrize("make", [Box, list, dict, bytearray])
def test_the_mark_applies_to_the_objects_inside(serial, wrap, make):
    part = make()
    assert roles(wrap(part), part) == FOLLOWS_THE_MARK


@wrappers
def test_a_wait_and_a_consumer_cover_the_arrays_inside(serial, wrap):
    data = np.zeros(1)
    whole = Box(wrap(data))
    made = serial.push(lambda _: whole)
    with held(serial, writes=data):
        consumer = read(made)
        assert not consumer.done()
        for target in (whole, made):
            with pytest.raises(TimeoutError):
                de.wait(target, timeout=0)
    assert consumer.done()


def test_a_wait_covers_an_array_that_a_pending_task_puts_into_the_object(make_engine):
    box, data = Box(), np.zeros(1)
    with make_engine(mode="shuffle").activate():
        de.task(lambda box, item: setattr(box, "item", item), writes=[0, 1])(box, data)
        with held(de.current_engine(), writes=data), pytest.raises(TimeoutError):
            de.wait(box, timeout=0.01)


def test_a_read_only_array_is_only_read(serial):
    table = np.zeros(4)
    view = table[:]
    view.flags.writeable = False
    assert roles(Box(view), table) == ONLY_READ
    assert roles(Box(view.view(np.recarray)), table) == ONLY_READ


def test_declared_parts_override_the_attributes(serial):
    named, other, var = np.zeros(1), np.zeros(1), serial.new_var()
    whole = Declared([named, var], other)
    assert roles(whole, named) == roles(whole, var) == FOLLOWS_THE_MARK
    assert roles(whole, other) == APART


def test_a_declared_variable_must_be_of_this_engine(serial, threaded):
    with pytest.raises(ValueError, match="another engine"):
        read(Declared([threaded.new_var()]))


def test_parts_may_be_declared_after_the_first_call(serial):
    cls, data = type("Late", (Box,), {}), np.zeros(1)
    assert roles(cls(data), data) == FOLLOWS_THE_MARK
    cls.__depengine_parts__ = lambda self: ()
    assert roles(cls(data), data) == APART


def test_an_error_in_declared_parts_is_told_and_hides_nothing_else(serial):
    broken, data = type("Broken", (Declared,), {})(None), np.zeros(1)
    with pytest.warns(RuntimeWarning, match="Broken.__depengine_parts__.*not iterable"):
        assert roles(Box(broken, data=data), data) == FOLLOWS_THE_MARK
    assert roles(broken, broken) == FOLLOWS_THE_MARK


@pytest.mark.parametrize(
    "make",
    [
        np.random.default_rng,
        random.Random,
        lambda: iter([]),
    ],
)
def test_what_is_changed_by_use_is_written_wherever_it_is(serial, make):
    source = make()
    for whole in (Box(source), functools.partial(print, source)):
        assert role(lambda: read(whole), source) == "writes"  # noqa: B023
        assert role(lambda: de.task(lambda x: None, reads="x")(whole), source) == "reads"  # noqa: B023


def test_a_method_of_a_generator_is_changed_by_use(engine):
    rng, plain = np.random.default_rng(0), np.random.default_rng(0)
    with engine.activate():
        ops = [de.task(lambda draw: draw(9))(rng.permutation) for _ in range(30)]
    assert all(np.array_equal(op.result(TIMEOUT), plain.permutation(9)) for op in ops)


def test_paths_are_absolute_and_normalised(serial, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for path in (Path("a"), Path("b/../a"), Box(Path("./a"))):
        assert roles(path, tmp_path / "a") == FOLLOWS_THE_MARK
    assert roles(Path("b"), tmp_path / "a") == APART


def test_the_walk_runs_no_code_of_the_object(serial):
    calls = []

    class Nosy:
        __slots__ = ("__dict__", "slot")
        lazy = property(lambda self: calls.append("property"))
        __class__ = property(lambda self: calls.append("class"))

        def __getattribute__(self, name):
            calls.append(name)

        def __eq__(self, other):
            calls.append("eq")

        __hash__ = __iter__ = __len__ = __bool__ = lambda self: calls.append("special")

    nosy, first, second = Nosy(), np.zeros(1), np.zeros(1)
    nosy.slot, nosy.item = first, second
    for whole in (nosy, Box(nosy), [nosy]):
        assert roles(whole, first) == roles(whole, second) == FOLLOWS_THE_MARK
        de.wait(whole)
    assert calls == []


def holding(thing, data):
    thing.data = data
    return thing


@pytest.mark.parametrize(
    "make",
    [
        lambda data: holding(type(math)("module"), data),
        lambda data: type("Class", (), {"data": data}),
        lambda data: holding(lambda: data, data),
        lambda data: functools.cache(holding(lambda: data, data)),
        lambda data: holding(logging.Logger("shared"), data),
        lambda data: holding(threading.Barrier(2), data),
        lambda data: holding(queue.Queue(), data),
        lambda data: threading.Lock(),
        lambda data: sys.stdout,
        lambda data: np.random.shuffle.__self__,
        lambda data: math.sin,
        lambda data: np.sum,
        lambda data: Frozen(1),
        lambda data: de.current_engine(),
        lambda data: operators.tensor([1.0]),
    ],
)
def test_objects_that_share_such_a_thing_stay_independent(serial, make):
    data = np.zeros(1)
    shared = make(data)
    assert roles(Box(shared), data) == roles(Box(shared), Box(shared)) == APART


@pytest.mark.parametrize("make", [Box, list, lambda: Path("data")])
def test_writers_that_share_no_array_overlap(serial, make):
    shared = make()
    with held(serial) as gate:
        de.task(lambda x, _: None, writes="x")(Box(shared), gate)
        assert write(Box(shared)).done()
        assert not read(shared).done()


def test_a_field_task_follows_a_writer_of_the_holder(serial):
    inner = Box(1)
    with held(serial) as gate:
        de.task(lambda x, _: setattr(x.item, "item", 2), writes="x")(Box(inner), gate)
        op = de.task(lambda x: x.item, reads="x.item")(inner)
    assert op.result(0) == 2


def test_an_array_may_carry_other_arrays(serial):
    array = np.zeros(1).view(type("Measured", (np.ndarray,), {}))
    array.error = np.zeros(1)
    assert roles(array, array.error) == FOLLOWS_THE_MARK


def test_the_walk_survives_cycles_and_depth(serial):
    data = np.zeros(1)
    whole = last = Box(data)
    for _ in range(3000):
        whole = Box(whole, first=last)
    last.cycle = whole
    assert roles(whole, data) == FOLLOWS_THE_MARK
    assert max(len(claim.argument) for claim in claims_of(whole)) < 200


def chain(cls, length):
    return functools.reduce(lambda rest, _: cls(rest), range(length), None)


@pytest.mark.parametrize(
    "make",
    [
        lambda: chain(Box, 5000),
        lambda: [Box() for _ in range(50_000)],
        lambda: {key: [] for key in range(50_000)},
        lambda: [[0.0] * 4000 for _ in range(100)],
        lambda: Box(**{f"a{key}": Box() for key in range(10_000)}),
    ],
)
def test_a_large_object_is_cut_short_with_one_warning(serial, make):
    data = np.zeros(1)
    whole = type("Large", (Box,), {})(make(), near=Box(data))
    with pytest.warns(RuntimeWarning, match="Large.*field marks.*__depengine_parts__") as caught:
        assert roles(whole, data) == FOLLOWS_THE_MARK
    assert [warning.filename for warning in caught] == [roles.__code__.co_filename]
    assert len(claims_of(whole)) <= 4097


def test_an_argument_is_walked_though_another_was_cut_short_before_it(serial):
    boxes = [Box(np.zeros(1)) for _ in range(4096)]
    whole, both = type("Large", (Box,), {})(boxes), de.task(lambda x, y: None)
    with pytest.warns(RuntimeWarning, match="Large"):
        assert role(lambda: both(whole, boxes[-1]), boxes[-1].item) == "reads"


@pytest.mark.parametrize("collect", [list, tuple, lambda rows: dict(enumerate(rows))])
def test_containers_of_arrays_are_unlimited(serial, collect):
    data = np.zeros((4200, 1))
    with warnings.catch_warnings(action="error"):
        assert role(lambda: write(Box(collect(data), log=[0.0] * 100_000)), data[-1]) == "writes"


def test_a_failure_marks_an_ordinary_object_alone(serial):
    table, inner = np.zeros(2), Box()
    request = Box(table, inner=inner)
    assert fails(request, after=request)
    assert not fails(table, after=request) and not fails(inner, after=request)
    assert not fails(table, after=[request])
    assert fails(request, after=table)


@pytest.mark.parametrize("wrap", [in_object_array, lambda item: Declared([item])])
def test_a_failure_marks_the_parts_of_other_kinds(serial, wrap):
    data = np.zeros(1)
    assert fails(data, after=wrap(data))
    assert not fails(data, after=Box(wrap(data)))


@pytest.mark.parametrize("compiles", [False, True])
def test_a_failed_launch_marks_an_ordinary_object_alone(engine, compiles):
    table = np.zeros(2)
    request = Box(table)
    with engine.activate():
        with engine.capture() as graph:
            spoil(request)
        with pytest.raises(Boom):
            (graph.compile() if compiles else graph).launch().result(TIMEOUT)
        read(table).result(TIMEOUT)
        assert isinstance(read(request).exception(TIMEOUT), de.DependencyError)


@pytest.mark.parametrize("heal", [de.clear_failure, de.task(lambda x: None, overwrites="x")])
def test_clearing_an_object_clears_its_arrays(serial, heal):
    data = np.zeros(1)
    assert spoil(data).exception(0)
    heal(Box(data))
    assert read(data).state == "done"


def test_a_trace_names_the_table_that_objects_share(threaded, file):
    table = np.zeros(2)
    with threaded.activate(), threaded.trace(file):
        for _ in range(2):
            write(Box(Box(tables={"big": table})))
    assert events(file, cat="op")[1]["args"]["after"][0][2] == "<lambda>(x.item.tables['big'])"


def test_check_mode_sums_the_arrays_inside(make_engine):
    box = Box(Box(np.zeros(2)))
    with make_engine(check=True).activate():
        with pytest.raises(de.EngineError, match=r"'box.item.item'.*only read"):
            de.task(lambda box: box.item.item.fill(1))(box).result(TIMEOUT)
        assert de.task(lambda box: box.item.item)(box).result(TIMEOUT) is box.item.item
        assert de.task(Box)(box.item.item).result(TIMEOUT)
