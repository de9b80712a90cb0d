"""Field marks: a task that uses only some fields of an object, and gets a copy of it."""

import collections
import dataclasses
import functools
import threading
from types import SimpleNamespace

import numpy as np
import pytest

import depengine as de
from tests.engine.objects.support import fails, read, role, write
from tests.support import TIMEOUT, Boom, held


class Model:
    def __init__(self):
        self.h, self.u, self.v, self.dt = np.ones(2), np.zeros(2), np.zeros(2), 1.0
        self.log = []

    @de.task(reads=["self.h", "self.dt"], writes=["self.u"])
    def step_u(self, meet=int):
        meet()
        self.u += self.dt * self.h

    @de.task(reads=["self.h", "self.dt"], writes=["self.v"])
    def step_v(self, meet=int):
        meet()
        self.v += self.dt * self.h

    @de.task
    def replace(self, gate=None):
        self.u, self.dt = np.full(2, 10.0), 3.0


def test_a_task_is_tracked_by_just_its_fields(serial):
    model = Model()
    parts = (model.h, model.u, model.v, model.log, model)
    assert [role(model.step_u, part) for part in parts] == [
        *("reads", "writes", "none", "none", "writes")
    ]


def test_methods_of_one_object_overlap(threaded):
    model, barrier = Model(), threading.Barrier(2, timeout=TIMEOUT)
    with threaded.activate():
        model.step_u(barrier.wait), model.step_v(barrier.wait)
        de.wait(model, timeout=TIMEOUT)
    assert model.u.tolist() == model.v.tolist() == [1, 1]


def test_the_host_may_go_on_to_set_a_field(engine):
    model = Model()
    with engine.activate():
        with held(engine, writes=model.h):
            for model.dt in (1.0, 10.0, 100.0):
                model.step_u()
        de.wait(model, timeout=TIMEOUT)
    assert model.u[0] == 111


def test_the_copy_is_made_after_a_pending_writer_of_the_whole(engine):
    model = Model()
    with engine.activate():
        with held(engine) as gate:
            model.replace(gate)
            model.step_u(), model.step_u()
            total = de.task(lambda model: model.u[0])(model)
        assert total.result(TIMEOUT) == 16


def test_a_field_is_tracked_by_its_name_when_its_array_is_replaced(serial):
    model = Model()
    with held(serial, writes=model.v):
        model.step_v()
        model.v = np.zeros(2)
        assert model.step_u().done()
        assert not model.step_v().done() and not read(model).done()


def test_a_pending_writer_may_add_the_field(serial):
    thing, get = SimpleNamespace(), de.task(lambda x: x.new, reads="x.new")
    with pytest.raises(AttributeError, match="new") as caught:
        get(thing)
    assert "x.new" in caught.value.__notes__[0]
    with held(serial) as gate:
        de.task(lambda x, _: setattr(x, "new", 5), writes="x")(thing, gate)
        op = get(thing)
    assert op.result(0) == 5


def test_paths_may_be_deep(serial):
    outer = SimpleNamespace(model=Model(), other=np.zeros(1))

    @de.task(reads="o.model.dt", writes="o.model.u")
    def step(o):
        o.model.u += o.model.dt

    parts = (outer.model.u, outer.model.h, outer.other, outer.model)
    assert [role(lambda: step(outer), p) for p in parts] == ["writes", "none", "none", "writes"]
    outer.model.u[:] = 0
    with held(serial, writes=outer.model.u):
        for outer.model.dt in (1, 2):
            step(outer)
        assert outer.model.step_v().done()
        assert not de.task(lambda o: None, reads="o.model")(outer).done()
    assert outer.model.u[0] == 3


def test_a_whole_may_be_named_beside_its_fields(serial):
    model = Model()
    reads_all = de.task(lambda m: None, reads="m", writes="m.u")
    assert [role(lambda: reads_all(model), p) for p in (model.u, model.v)] == ["writes", "reads"]
    assert de.task(lambda m: m, writes="m", reads="m.u")(model).result(0) is model


@pytest.mark.parametrize(
    "change",
    [
        lambda m: setattr(m, "u", m.u + 1),
        lambda m: setattr(m, "dt", 2.0),
        lambda m: setattr(m, "new", 1),
        lambda m: delattr(m, "log"),
    ],
)
def test_rebinding_a_field_fails_the_task(serial, change):
    model = Model()
    with pytest.raises(de.EngineError, match=r"rebound m\.\w+.*in place"):
        de.task(change, writes=["m.u", "m.dt"])(model).result(0)
    assert vars(model).keys() == vars(Model()).keys() and not model.u.any()


def test_a_field_that_is_only_read_arrives_read_only(serial):
    model = Model()
    with pytest.raises(ValueError, match="read-only") as caught:
        de.task(lambda m: m.h.fill(0), reads="m.h")(model).result(0)
    assert "m.h read-only" in "".join(caught.value.__notes__)
    assert de.task(lambda m: m.h, reads="m.h", protect=False)(model).result(0) is model.h


def test_a_field_is_an_argument_like_any_other(serial):
    thing = SimpleNamespace(op=de.task(int)(4), options={"k": 1}, log=[])

    @de.task(reads=["x.op", "x.options"], writes="x.log")
    def note(x, gate):
        x.log.append(x.op + x.options["k"])

    with held(serial) as gate:
        note(thing, gate)
        thing.options["k"] = 2
        note(x=thing, gate=gate)
    assert thing.log == [5, 6]


def test_a_failure_marks_the_written_fields_and_an_overwrite_heals_them(serial):
    model = Model()
    with pytest.raises(ZeroDivisionError):
        model.step_u(lambda: 1 / 0).result(0)
    ops = [read(model.u), read(model), model.step_u(), model.step_v(), read(model.h)]
    assert [bool(op.exception(0)) for op in ops] == [True] * 3 + [False] * 2
    de.task(lambda m: m.u.fill(0), overwrites="m.u")(model)
    assert read(model).state == "done"
    assert fails(model, after=model)


@dataclasses.dataclass(frozen=True, slots=True)
class Frozen:
    u: object


class Guarded:
    closed = 0

    def __init__(self, u):
        self._u = u

    u = property(lambda self: self._u)
    size = functools.cached_property(lambda self: 2)

    def __del__(self):
        Guarded.closed += 1

    def __reduce_ex__(self, protocol):
        raise Boom


@pytest.mark.parametrize(
    "make",
    [Frozen, Guarded, collections.namedtuple("Named", "u"), lambda u: SimpleNamespace(u=u)],
)
@pytest.mark.parametrize("check", [False, True])
def test_any_kind_of_object_can_be_copied(make_engine, make, check):
    @de.task(writes="x.u")
    def bump(x):
        x.u[:] += getattr(x, "size", 2)
        return isinstance(x, type(thing))

    thing, closed = make(np.zeros(2)), Guarded.closed
    with make_engine(mode="serial", check=check).activate():
        assert bump(thing).result(0)
        assert role(lambda: bump(thing), thing.u) == "writes"
    assert thing.u[0] == 6 and Guarded.closed == closed


def test_none_or_an_op_may_stand_for_the_object(serial):
    get = de.task(lambda m: m and m.dt, reads="m.dt")
    assert get(None).result(0) is None
    assert get(de.task(Model)()).result(0) == 1


def test_inside_a_task_the_object_itself_is_used(serial):
    model = Model()
    de.task(lambda m: (m.step_u(), m.step_u()), writes="m")(model).result(0)
    assert model.u[0] == 2


def caught(m):
    try:
        return m.v + 1
    except Exception:
        return None


@pytest.mark.parametrize(
    "use", [lambda m: m.u + m.v, lambda m: np.sum(m.v), lambda m: m.v[0], lambda m: m.v.T, caught]
)
def test_check_mode_fails_the_use_of_an_undeclared_array(make_engine, use):
    with make_engine(check=True).activate():
        assert de.task(lambda m: m.u * m.dt, reads="m.u")(Model()).exception(TIMEOUT) is None
        with pytest.raises(de.EngineError, match=r"uses m\.v, which is not among its field marks"):
            de.task(use, reads="m.u")(Model()).result(TIMEOUT)


@pytest.mark.parametrize("compiles", [False, True])
def test_a_graph_keeps_the_copy_unless_it_writes_the_whole(engine, compiles):
    kept, rewritten = Model(), Model()
    with engine.activate():
        with engine.capture() as graph:
            kept.dt = de.param("dt", 1.0)
            kept.step_u()
            kept.dt = 10.0
            kept.step_u()
            rewritten.step_v()
            de.task(lambda m: setattr(m, "dt", m.dt * 2), writes="m")(rewritten)
        (graph.compile() if compiles else graph).launch(times=3, dt=2.0).result(TIMEOUT)
    assert (kept.u[0], rewritten.v[0]) == (36, 7)


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("y.u", "does not start with"),
        ("rest.u", "does not start with"),
        ("x.u[0]", "must be names"),
    ],
)
def test_a_bad_path_is_refused(path, message):
    with pytest.raises(ValueError, match=f"reads: .*{message}"):
        de.task(lambda x, *rest: None, reads=[path])


def test_reads_makes_self_an_input(serial):
    class Reader(Model):
        @de.task(reads="self")
        def look(self):
            pass

    model = Reader()
    assert role(model.look, model.u) == "reads"
    assert role(lambda: write(model), model.u) == "writes"
