import collections
import functools
import inspect
import io
import pathlib
import random
import sys
import threading
from typing import Optional

import numpy as np
import pytest

import depengine as de
from tests.engine.objects.support import role
from tests.support import TIMEOUT, Boom, held, next_line, notes, nothing, run


@pytest.fixture(autouse=True)
def serial(make_engine):
    with make_engine(mode="serial").activate() as engine:
        yield engine


@de.task
def add(a, b, out: de.Out[np.ndarray]):
    """Adds."""
    np.add(a, b, out=out)


@de.task
def double(x: de.InOut):
    x *= 2
    return x


@de.task
def total(x):
    return x.sum()


def test_tasks_run_in_every_mode(engine):
    a, b = np.ones(4), np.zeros(4)
    with engine.activate():
        add(a, a, b)
        double(b[::2])
        site = next_line()
        op = total(b)
        de.wait(b, timeout=TIMEOUT)
    assert (op.result(0), b.tolist()) == (12, [4, 2, 4, 2])
    assert f"'total' pushed at {site}" in repr(op)


def test_the_name_docstring_and_signature_are_kept():
    assert (add.__name__, add.__doc__) == ("add", "Adds.")
    assert list(inspect.signature(add).parameters) == ["a", "b", "out"]


def test_wrong_arguments_raise_at_the_call(serial):
    with pytest.raises(TypeError, match=r"add\(\): missing .* 'out'"):
        add(1, 2)
    with pytest.raises(TypeError, match="unexpected keyword"):
        total(1, y=2)
    with pytest.raises(TypeError, match="x: a NumPy scalar cannot be written"):
        double(np.ones(3)[0])
    with pytest.raises(ValueError, match="writes: 'y' is not"):
        de.task(lambda x: None, writes=["y"])
    assert serial.stats()["pushed"] == 0


@pytest.mark.parametrize(
    "annotation",
    [
        *(de.InOut, de.InOut[np.ndarray], de.Out[np.ndarray] | None, Optional[de.InOut]),  # noqa: UP045
        *("de.InOut", "de.InOut[OnlyForTypeCheckers]", "InOut[int] | None", "Alias", "'de.Out'"),
    ],
)
def test_ways_to_write_a_mark(annotation):
    def fn(x, y):
        pass

    fn.__annotations__ = {"x": annotation, "y": "missing.Name"}
    x, y = np.zeros(1), np.zeros(1)
    assert [role(lambda: de.task(fn)(x, y), thing) for thing in (x, y)] == ["writes", "reads"]


Alias = de.InOut[np.ndarray]


def test_keyword_variadic_and_default_arguments():
    a, b, c, d, default = (np.zeros(1) for _ in range(5))

    @de.task
    def fn(*outs: de.Out, scale, scratch: de.InOut = default, **rest):
        return len(outs), scale.flags.writeable, list(rest)

    def call():
        return fn(a, b, extra=d, scale=c)

    assert call().result(0) == (2, False, ["extra"])
    roles = [role(call, thing) for thing in (a, b, c, d, default)]
    assert roles == ["writes", "writes", "reads", "reads", "writes"]


def test_functions_that_cannot_be_annotated():
    a, out = np.eye(2), np.zeros((2, 2))
    for matmul in (de.task(np.matmul, overwrites=["out"]), de.task(overwrites=[2])(np.matmul)):
        assert role(functools.partial(matmul, a, a, out=out), out) == "writes"
        assert role(functools.partial(matmul, a, a, out), out) == "writes"
    assert role(de.task(a.sort), a) == "writes"
    assert role(lambda: de.task(functools.partial(np.add, a), writes=1)(a, out), out) == "writes"


def test_methods_write_self():
    class Counter:
        count = 0

        @de.task
        def bump(self, by=1):
            self.count += by

        @de.task
        def peek(self: de.In):
            return self.count

        def __call__(this):
            pass

    counter = Counter()
    counter.bump.options(name="twice")(by=2)
    assert counter.peek().result(0) == 2
    assert [role(call, counter) for call in (counter.bump, counter.peek)] == ["writes", "reads"]
    assert role(de.task(counter), counter) == "writes"
    assert list(inspect.signature(counter.bump).parameters) == ["by"]


@pytest.mark.parametrize(
    ("thing", "expected"),
    [
        *[(thing, "reads") for thing in ({}, [], set(), bytearray(1), threading.Event())],
        *[(thing, "writes") for thing in (np.random.default_rng(), random.Random(), io.StringIO())],
        *[(thing, "none") for thing in (1, "text", (1, 2), 1.5, None, np.dtype(int))],
    ],
    ids=lambda value: value if isinstance(value, str) else type(value).__name__,
)
def test_what_an_unmarked_argument_means(thing, expected):
    assert role(lambda: de.task(lambda x: None)(thing), thing) == expected


def test_a_forgotten_mark_says_what_to_mark():
    @de.task
    def scale(factor, matrix):
        matrix *= factor

    with pytest.raises(ValueError, match="read-only") as raised:
        scale(2, np.ones(2)).result(0)
    assert "gets matrix read-only; mark what it changes as de.InOut" in notes(raised.value)


def test_an_op_argument_is_replaced_by_its_result(serial):
    Pair = collections.namedtuple("Pair", "left right")
    with held(serial) as gate:
        one = de.task(lambda _: 1)(gate)
        op = de.task(lambda *args: args)(one, [one, 2], {"k": Pair(one, 3)})
    assert op.result(0) == (1, [1, 2], {"k": Pair(1, 3)})


@pytest.mark.parametrize("already_done", [False, True])
def test_a_consumer_reads_the_arrays_in_a_result(serial, already_done):
    with held(serial) as late:
        with held(serial) as early:
            made = de.task(lambda _: {"x": np.ones(2)})(None if already_done else early)
            used = de.task(lambda d, _: d["x"].sum())(made, late)
        changed = double(made.result(0)["x"])
        assert not changed.done()
    assert used.result(0) == 2


def test_a_returned_argument_is_ordered_with_its_later_writers(serial):
    x, read = np.ones(1), de.task(lambda x, _: x[0])
    with held(serial) as late, held(serial, writes=x):
        same = double(x)
        before = read(same, late)
        de.task(lambda x, _: x.fill(5), writes=0)(x, late)
        after = read(same, None)
    assert (before.result(0), after.result(0)) == (2, 5)


def test_a_container_stands_for_its_items_as_they_are_at_the_call(serial):
    a, b = np.ones(1), np.ones(1)
    assert role(lambda: de.task(len)({"k": [(a,)]}), a) == "reads"
    assert role(lambda: de.task(len, writes=0)([a]), a) == "writes"
    assert role(lambda: de.task(len)([0] * 4095 + [a]), a) == "reads"
    assert role(lambda: de.task(len)([0] * 4096 + [a]), a) == "none"
    with held(serial, writes=a):
        batch = [a, b]
        op = de.task(len)(batch)
        batch.clear()
    assert op.result(0) == 2


def test_a_container_that_a_pending_task_changes_is_passed_itself(serial):
    batch = [np.ones(1)]
    batch.append(batch)
    with held(serial) as gate:
        de.task(list.append, writes=0)(batch, gate)
        op = de.task(len)(batch)
    assert op.result(0) == 3


def test_objects_can_be_waited_for_and_healed():
    log = []
    de.task(lambda log: 1 / 0, writes="log")(log)
    with pytest.raises(ZeroDivisionError):
        de.wait(log)
    with pytest.raises(de.DependencyError):
        de.wait({"all": log})
    de.clear_failure(log)
    de.wait(log)
    with pytest.raises(TypeError, match="5 is not a target"):
        de.wait(log, 5)


def test_options_and_the_current_op():
    @de.task
    def look():
        op_ctx = de.current_op()
        return op_ctx.run_ctx.ctx, len(op_ctx.requested)

    op = look.options(ctx="cpu:2", name="other", requests=de.ResourceRequest.RANDOM)()
    assert (op.name, op.result(0), look().result(0)) == ("other", (de.cpu(2), 1), (de.cpu(), 0))
    with pytest.raises(de.EngineError, match="inside an op"):
        de.current_op()


def test_no_skip_and_priority(serial):
    x, log = np.ones(1), []
    with held(serial, writes=x):
        failing = de.task(lambda x: 1 / 0, writes=0)(x)
        for priority in (1, 2):
            note = de.task(lambda x, n: log.append(n))
            note.options(no_skip=True, priority=priority)(x, priority)
    assert (log, type(failing.exception(0))) == ([2, 1], ZeroDivisionError)


def test_a_task_inside_a_task_runs_there_and_then(engine):
    @de.task
    def fail():
        raise Boom

    @de.task
    def outer(x: de.InOut):
        inner = double(x)
        assert inner.done() and x[0] == 2
        de.wait(x)
        de.wait()
        with pytest.raises(Boom):
            fail()
        return total(inner).result()

    with engine.activate():
        assert outer(np.ones(1)).result(TIMEOUT) == 2
    assert engine.stats()["pushed"] == 1


def test_which_engine_is_current(serial, threaded):
    assert threaded.push(lambda _: de.current_engine()).result(TIMEOUT) is threaded
    with de.Engine() as inner:
        assert de.current_engine() is inner
    assert de.current_engine() is serial
    serial.push(nothing).result(0)


def test_the_default_engine_is_made_on_need_and_again_if_closed():
    code = """
import depengine as de
first = de.current_engine()
assert de.current_engine() is first
first.close()
assert de.task(abs)(-1).result() == 1 and de.current_engine() is not first
de.set_default_engine(de.Engine(mode="serial"))
print(de.current_engine())
"""
    assert "serial" in run([sys.executable, "-c", code]).stdout


def test_copy_between_host_arrays():
    matrix = np.zeros((2, 2))
    de.copy(matrix[:, 0], de.task(np.arange)(2))
    site = next_line()
    op = de.copy(matrix[:, 1], np.full(2, 7))
    assert matrix.tolist() == [[0, 7], [1, 7]] and site in repr(op)
    with pytest.raises(ValueError, match="shape"):
        de.copy(matrix, np.zeros(3))
    with pytest.raises(TypeError, match="src must be a NumPy or CuPy array"):
        de.copy(matrix, [1])


def test_a_buffer_that_grows_stays_ordered(serial):
    buffer = bytearray()
    assert role(lambda: de.task(bytearray.append, writes=0)(buffer, 1), buffer) == "writes"
    with held(serial, writes=buffer):
        buffer.extend(bytes(10**6))
        assert not de.task(len)(buffer).done()


def test_records_paths_and_classes_are_tracked():
    records, change = np.zeros(2, [("x", float)]), de.task(lambda x: None, writes=0)
    assert role(lambda: change(records[1]), records) == "writes"
    assert role(lambda: change(records[1]), records[:1]) == "none"
    assert role(lambda: change(pathlib.Path("a")), pathlib.Path("a")) == "writes"
    assert role(lambda: change(Boom), Boom) == "writes"


@pytest.mark.parametrize("store", [{}, {"w": np.ones(1)}, {"nested": [1]}], ids=str)
def test_changing_a_container_that_is_only_read_is_an_error(store):
    with pytest.raises(de.EngineError, match="changed d, which it only reads"):
        de.task(lambda d: d.get("nested", d).__setitem__(0, 2))(store).result(0)


def test_a_dict_of_settings_may_be_reused(serial):
    settings, ops = {}, []
    with held(serial) as gate:
        for settings["rate"] in (1, 2):
            ops.append(de.task(lambda d, _: d["rate"])(settings, gate))
    assert [op.result(0) for op in ops] == [1, 2]


def test_back_references_and_odd_tuples_are_passed():
    class Result(tuple):
        def __new__(cls, x, extra):
            self = super().__new__(cls, [x])
            self.extra = extra
            return self

    root = {"data": np.ones(1)}
    root["children"] = [{"parent": root} for _ in range(200)]
    assert de.task(lambda a, b: (len(a), b.extra))(root, Result(np.ones(1), 5)).result(0) == (2, 5)


def test_a_generator_cannot_arrive_as_an_op():
    with pytest.raises(de.EngineError, match=r"pass its result\(\)"):
        de.task(lambda rng: rng.random())(de.task(np.random.default_rng)(0)).result(0)


def test_waiting_for_an_op_covers_its_result(serial):
    op = de.task(np.ones)(1)
    with held(serial, reads=op.result(0)), pytest.raises(TimeoutError):
        de.wait(op, timeout=0)
