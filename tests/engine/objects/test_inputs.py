"""What a task is given in place of its arguments, and in which modes it runs."""

import collections
import dataclasses
import functools
import threading
import warnings
from types import SimpleNamespace

import numpy as np
import pytest

import depengine as de
from tests.support import TIMEOUT, held, next_line, notes

identity = de.task(lambda x: x)


@pytest.mark.parametrize(
    "view",
    [
        lambda x: x,
        lambda x: x[1:].T,
        lambda x: [{"k": x.reshape(-1)}][0]["k"],
        lambda x: x.view(np.recarray),
    ],
)
@pytest.mark.parametrize(
    ("wrap", "unwrap"),
    [
        (lambda x: x, lambda x: x),
        (lambda x: (1, [x]), lambda x: x[1][0]),
        (lambda x: SimpleNamespace(x=x), lambda x: x.x),
    ],
)
@pytest.mark.parametrize("is_writable", [True, False])
def test_a_returned_view_is_as_writable_as_its_input(serial, view, wrap, unwrap, is_writable):
    data = np.zeros((2, 2))
    data.flags.writeable = is_writable
    for argument in (data, [data], identity(data)):
        fn = de.task(lambda x: wrap(view(x[0] if isinstance(x, list) else x)))
        assert unwrap(fn(argument).result(0)).flags.writeable == is_writable


def test_what_numpy_makes_read_only_stays_so(serial):
    constant = np.zeros(2)
    constant.flags.writeable = False
    views = de.task(lambda x: (np.broadcast_to(x, (3, 2)), constant))(np.zeros(2)).result(0)
    assert not any(view.flags.writeable for view in views)


def test_a_stored_input_is_writable_afterwards(serial):
    store = []
    de.task(lambda store, x: store.append(x), writes="store")(store, np.zeros(2)).result(0)
    assert store[0].flags.writeable


def test_protect_can_be_turned_off(serial):
    def look(x):
        return memoryview(x[0] if isinstance(x, list) else x).readonly

    for argument in (np.zeros(2), [np.zeros(2)], de.task(np.zeros)(2)):
        assert de.task(look)(argument).result(0)
        assert not de.task(protect=False)(look)(argument).result(0)


def test_protect_must_be_a_bool():
    with pytest.raises(TypeError, match="protect must be"):
        de.task(len, protect="no")


def test_the_hint_offers_both_remedies(serial):
    error = de.task(lambda x: x.fill(0))(np.zeros(1)).exception(0)
    assert "de.InOut" in notes(error) and "protect=False" in notes(error)


def test_a_numba_function_with_signatures_is_not_protected(engine):
    total = pytest.importorskip("numba").njit("f8(f8[::1])", nogil=True)(lambda x: x.sum())
    with engine.activate():
        assert de.task(total)(np.ones(3)).result(TIMEOUT) == 3
        for fn in (de.task(total, protect=True), de.task(lambda x: total(x))):
            assert "protect=False" in notes(fn(np.ones(3)).exception(TIMEOUT))


def test_subclasses_and_singletons_arrive_intact(serial):
    class Measured(np.ndarray):
        __slots__ = ("__dict__", "slot")

    array = np.zeros(2).view(Measured)
    array.unit, array.slot = "m", 1
    look = de.task(lambda x: (x.unit, x.slot, x.flags.writeable))
    assert look(array).result(0) == look(identity(array)).result(0) == ("m", 1, False)
    assert identity(identity(np.ma.masked)).result(0) is np.ma.masked


def refuse(*args):
    raise TypeError("frozen")


@pytest.mark.parametrize("base", [tuple, list, dict, collections.OrderedDict])
@pytest.mark.parametrize("is_frozen", [False, True])
def test_an_op_is_replaced_in_a_subclass_of_a_container(serial, base, is_frozen):
    members = dict.fromkeys(["__setitem__", "__reduce_ex__"], refuse) if is_frozen else {}
    cls, op = type("Subclass", (base,), members), identity(5)
    if issubclass(base, dict):
        container = cls()
        base.__setitem__(container, 0, op)
    else:
        container = cls([op])
    container.note = "kept"
    assert de.task(lambda x: (type(x), x[0], x.note))(container).result(0) == (cls, 5, "kept")
    assert container[0] is op


def test_an_op_as_a_key_is_replaced(serial):
    with held(serial) as gate:
        name = de.task(lambda _: "run")(gate)
        op = de.task(lambda d: list(d.items()))({"first": identity(1), name: 2})
    assert op.result(0) == [("first", 1), ("run", 2)]
    assert de.task(list, writes=0)({name: 2}).result(0) == [name]


@pytest.mark.parametrize("size", [3, 40, 4096])
def test_a_container_of_numbers_is_copied_at_the_call(serial, size):
    options, ops = dict.fromkeys(range(size), 0), []
    with held(serial) as gate:
        for options[0] in range(3):
            ops.append(de.task(lambda options, _: options[0])(options, gate))
    assert [op.result(0) for op in ops] == [0, 1, 2]


@pytest.mark.parametrize("item", [0, np.zeros(1)])
@pytest.mark.parametrize("wrap", [lambda x: x, lambda x: (x,), lambda x: SimpleNamespace(x=x)])
def test_a_list_may_be_both_read_and_written_by_one_call(serial, item, wrap):
    items = [item]

    @de.task
    def grow(source, target: de.InOut):
        items.append(0)
        return len(source[0])

    assert grow([items], wrap(items)).result(0) == 2


class Settings:
    default = 1
    size = property(lambda self: self._size, lambda self, new: setattr(self, "_size", new))
    cached = functools.cached_property(lambda self: 1)

    def __init__(self):
        self.rate, self.inner, self._cache = 0.5, SimpleNamespace(depth=1), None
        self._size = self._calls = 1


look = de.task(lambda cfg, gate: None)


@pytest.mark.parametrize(
    ("change", "name"),
    [
        (lambda cfg: setattr(cfg, "rate", cfg.rate + 1), "cfg.rate"),
        (lambda cfg: setattr(cfg, "default", cfg.default + 1), "cfg.default"),
        (lambda cfg: setattr(cfg, "size", cfg.size + 1), "cfg._size"),
        (lambda cfg: setattr(cfg.inner, "depth", cfg.inner.depth + 1), "cfg.inner.depth"),
    ],
)
def test_a_rebound_attribute_warns_once_for_each_line(serial, change, name):
    cfg = Settings()
    with pytest.warns(RuntimeWarning, match=f"{name} was rebound") as caught, held(serial) as gate:
        for _ in range(3):
            site = next_line()
            op = look(cfg, gate)
            change(cfg)
    assert [f"{one.filename}:{one.lineno}" for one in caught] == [site]
    assert op.state == "done"


def test_in_check_mode_a_rebound_attribute_is_an_error(make_engine):
    cfg, engine = Settings(), make_engine(check=True)
    with engine.activate(), held(engine) as gate:
        op = look(cfg, gate)
        cfg.rate = 1
    with pytest.raises(de.EngineError, match=r"cfg\.rate was rebound"):
        op.result(TIMEOUT)


def test_harmless_rebinding_is_passed_over(engine):
    cfg, other = Settings(), Settings()
    other.table, other.inner.lock = None, threading.Lock()
    with warnings.catch_warnings(action="error"), engine.activate():
        with held(engine) as gate:
            de.task(lambda cfg, _: setattr(cfg.inner, "depth", 2), writes="cfg")(cfg, gate)
            look(cfg, gate), look(cfg.inner, gate), look(other, gate)
            other.rate, other._cache, other._calls = float("0.5"), other.cached, 2
            other.table, other.inner.depth = [], 2
        de.wait(timeout=TIMEOUT)
        with engine.capture() as graph:
            look(cfg, None)
        cfg.rate = 2
        graph.launch().result(TIMEOUT)


class OwnCondition(threading.Condition):
    pass


@pytest.mark.parametrize("make_lock", [threading.RLock, threading.Condition, OwnCondition])
def test_an_object_with_any_kind_of_lock_may_be_rebound(engine, make_lock):
    shared = SimpleNamespace(lock=make_lock(), calls=0)
    with warnings.catch_warnings(action="error"), engine.activate():
        with held(engine) as gate:
            op = de.task(lambda shared, _: shared.calls)(shared, gate)
            shared.calls = 1
        assert op.result(TIMEOUT) == 1


def test_a_task_runs_in_the_callers_scikit_learn_config(engine):
    sklearn = pytest.importorskip("sklearn")
    memory = de.task(lambda _=None: sklearn.get_config()["working_memory"])
    usual = sklearn.get_config()["working_memory"]
    with engine.activate():
        with held(engine) as gate:
            before = memory(gate)
            with sklearn.config_context(working_memory=7):
                inside = [memory(gate) for _ in range(8)]
            after = [memory(gate) for _ in range(8)]
        with sklearn.config_context(working_memory=9):  # The debugging modes run the ops in here.
            got = [op.result(TIMEOUT) for op in [before, *inside, *after]]
    assert got == [usual] + [7] * 8 + [usual] * 8


def test_a_frozen_error_is_not_replaced_by_a_hint_or_by_leaving_a_mode(make_engine):
    sklearn = pytest.importorskip("sklearn")

    @dataclasses.dataclass(frozen=True)
    class Refusal(ValueError):
        reason: str

    def refuse(x):
        raise Refusal("it is read-only")

    with make_engine(1).activate(), sklearn.config_context(assume_finite=True):
        op = de.task(refuse)(np.zeros(1))
    assert type(op.exception(30)) is Refusal
