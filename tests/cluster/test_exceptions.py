import copyreg
import dataclasses
import errno
import json
import os
import subprocess
import sys
import threading
import traceback
import types

import numpy as np
import pytest

import depengine as de
from depengine.engine.cluster.pickling import Pickler
from tests.cluster.conftest import left_on_workers
from tests.support import TIMEOUT, Boom, run_script


class KeywordOnly(Exception):
    def __init__(self, first, *, second):
        super().__init__(f"{first} and {second}")
        self.second = second


class OwnNew(Exception):
    def __new__(cls, first, second):
        return super().__new__(cls)

    def __init__(self, first, second):
        super().__init__(first + second)


@dataclasses.dataclass(frozen=True)
class Frozen(ValueError):
    code: int


class Slotted(Exception):
    __slots__ = ("code", "unset")

    def __init__(self, code):
        self.code = code


class OwnReduce(Exception):
    def __init__(self, code):
        super().__init__(f"code {code}")
        self.code, self.lock = code, threading.Lock()

    def __reduce__(self):
        return OwnReduce, (self.code,)


class WrongReduce(Exception):
    def __reduce__(self):
        return ValueError, ()


class Mixed(ValueError, OSError):
    pass


class Group(ExceptionGroup):
    def __new__(cls, members, code):
        return super().__new__(cls, "several", members)

    def __init__(self, members, code):
        self.code = code


def throw(error, **attributes):
    for name, value in attributes.items():
        setattr(error, name, value)
    raise error


def caught(fail):
    try:
        fail()
    except BaseException as error:
        return error


def chained(length):
    error = None
    for step in range(length):
        cause, error = error, Slotted(step)
        error.__cause__ = cause
    raise error


def during_handling(suppress):
    try:
        b"\xff".decode()
    except ValueError:
        if suppress:
            raise Boom from None
        raise Boom  # noqa: B904


def recurse():
    recurse()


FAILURES = {
    "axis": lambda: np.ones(3).sum(axis=5),
    "decode": lambda: b"\xff".decode(),
    "encode": lambda: "\udc80".encode(),
    "translate": lambda: throw(UnicodeTranslateError("abc", 1, 2, "no")),
    "two files": lambda: os.rename("/missing/a", "/missing/b"),
    "one file": lambda: os.stat("/missing/a"),
    "no errno": lambda: throw(OSError("text")),
    "errno None": lambda: throw(OSError(None, "text")),
    "blocking": lambda: throw(BlockingIOError(errno.EAGAIN, "full", 3)),
    "syntax": lambda: compile("1 +* 2", "file", "exec"),
    "import": lambda: throw(ImportError("no", name="module", path="path")),
    "attribute": lambda: (1).missing,
    "name": lambda: eval("missing"),
    "stop": lambda: throw(StopIteration(4)),
    "exit": lambda: throw(SystemExit(3)),
    "json": lambda: json.loads("[1,"),
    "process": lambda: throw(subprocess.CalledProcessError(2, ["ls"], b"out", stderr=b"err")),
    "ufunc": lambda: np.add(np.ones(1), np.array(["a"])),
    "cast": lambda: np.add(1.5, np.ones(1), out=np.ones(1, int)),
    "memory": lambda: np.empty(2**60, np.uint8),
    "linalg": lambda: np.linalg.inv(np.zeros((2, 2))),
    "keyword": lambda: throw(KeywordOnly(1, second=2)),
    "new": lambda: throw(OwnNew(1, 2)),
    "frozen": lambda: throw(Frozen(1)),
    "slots": lambda: throw(Slotted(1), __notes__=["a note"]),
    "reduce": lambda: throw(OwnReduce(1), later=2),
    "wrong reduce": lambda: throw(WrongReduce(1)),
    "mixed": lambda: throw(Mixed(1, "text")),
    "group": lambda: throw(Group([caught(FAILURES["axis"]), Group([Frozen(1)], 2)], 3)),
    "cause": lambda: chained(3),
    "context": lambda: during_handling(False),
    "suppressed": lambda: during_handling(True),
    "surrogate": lambda: throw(Boom("\udc80\0")),
}
FIELDS = """args errno strerror filename filename2 characters_written name path obj value code msg
    lineno offset text encoding object start end reason axis ndim unset message""".split()  # noqa: SIM905


def described(error):
    if error is None:
        return None
    values = {name: getattr(error, name, "absent") for name in FIELDS} | vars(error)
    added = [note for note in values.pop("__notes__", []) if not note.startswith("raised by op")]
    return (
        (type(error), str(error), added, error.__suppress_context__, type(values.pop("lock", 0))),
        {name: repr(value) for name, value in values.items()},
        [(frame.name, frame.lineno) for frame in traceback.extract_tb(error.__traceback__)[-1:]],
        [described(one) for one in (error.__cause__, error.__context__)],
        [described(one) for one in getattr(error, "exceptions", ())],
    )


@pytest.fixture
def raised(engine):
    def raised(op):
        error = op.exception(TIMEOUT)
        de.clear_failure()
        return error

    return raised


@pytest.mark.parametrize("kind", FAILURES)
def test_an_error_is_what_it_would_be_locally(raised, kind):
    fail = FAILURES[kind]
    task = de.task(lambda array: fail())
    here = described(raised(task.options(local=True)(np.ones(1))))
    assert described(raised(task(np.ones(1)))) == here


@pytest.mark.parametrize("kind", FAILURES)
def test_an_error_travels_as_a_value(engine, kind):
    error = caught(FAILURES[kind])
    echo = de.task(lambda value: value)
    (back,) = echo(echo([error])).result(TIMEOUT)
    assert back is not error and described(back) == described(error)


@pytest.mark.parametrize("kind", ["axis", "frozen", "group", "context", "stop"])
def test_a_reduction_fails_as_it_would_locally(raised, kind):
    fail = FAILURES[kind]

    @de.task
    def add(total: de.Sum):
        fail()

    here = described(raised(add.options(local=True)(np.zeros(1))))
    total = np.zeros(1)
    op = add(total)
    with pytest.raises(Exception) as met:
        de.wait(total, timeout=TIMEOUT)
    assert op.state == "failed" and op.exception() is met.value
    assert described(met.value) == here


@pytest.mark.parametrize("kind", [ValueError, TypeError])
def test_a_write_to_an_input_is_explained_as_it_would_be_locally(raised, kind):
    task = de.task(lambda array: throw(kind("it is read-only")))
    here = described(raised(task.options(local=True)(np.ones(1))))
    assert described(raised(task(np.ones(1)))) == here


def test_a_frozen_error_that_takes_no_explanation_is_still_raised(raised):
    assert raised(de.task(lambda array: throw(Frozen("read-only")))(np.ones(1))).code == "read-only"


def test_what_cannot_be_pickled_costs_only_itself(raised):
    class Connection:
        def __init__(self):
            self.host, self.lock, self.itself = "db", threading.Lock(), self

        def __repr__(self):
            return "<connection>"

    class Unloadable:
        def __reduce__(self):
            return int, ("not a number",)

    class Refused(Exception):
        def __str__(self):
            return f"{self.args} {self.details['connection'].host}"

    def fail():
        throw(Refused(1, Connection()), details={"connection": Connection()}, bad=Unloadable(), n=2)

    error = raised(de.task(fail)())
    assert (type(error), str(error), error.n) == (Refused, "(1, <connection>) db", 2)
    assert "Unloadable" in repr(error.bad)


def test_an_attribute_that_is_a_class_which_cannot_be_pickled_costs_only_itself(raised):
    def fail():
        throw(Boom(1), kind=type("Locked", (), {"lock": threading.Lock()}))

    error = raised(de.task(fail)())
    assert type(error) is Boom and "Locked" in repr(error.kind)


def test_a_cause_whose_class_cannot_be_pickled_leaves_its_text(raised):
    def fail():
        raise Boom from type("Locked", (Exception,), {"lock": threading.Lock()})("text")

    error = raised(de.task(fail)())
    assert (type(error), type(error.__cause__)) == (Boom, de.EngineError)
    assert str(error.__cause__).endswith("Locked: text")


class StaysOnWorkers:
    """Its pickle loads in every process but the driver."""

    def __init__(self, driver, error=OSError):
        self.driver, self.error, self.host, self.tags = driver, error, "db", [range(3)]

    def __setstate__(self, state):
        if state["driver"] == os.getpid():
            raise state["error"]("not here")
        vars(self).update(state)

    def __repr__(self):
        return "<handle>"


def class_of_workers(base):
    """Make a class in a module that the driver cannot import."""
    module = sys.modules.setdefault("only_on_workers", types.ModuleType("only_on_workers"))
    name = f"Their{base.__name__}"
    return vars(module).setdefault(name, type(name, (base,), {"__module__": module.__name__}))


@pytest.mark.parametrize("kind", FAILURES)
def test_an_attribute_that_the_driver_cannot_load_costs_only_itself(raised, kind):
    fail, driver = FAILURES[kind], os.getpid()

    @de.task
    def task(array: de.InOut):
        try:
            fail()
        except BaseException as error:
            vars(error)["handle"] = StaysOnWorkers(driver)
            raise

    here = described(raised(task.options(local=True)(np.ones(1))))
    assert described(raised(task(np.ones(1)))) == here


@pytest.mark.parametrize("problem", [ImportError, SystemExit])
def test_parts_that_the_driver_cannot_load_get_stand_ins_wherever_they_are(raised, problem):
    driver = os.getpid()

    def fail():
        handle, member = StaysOnWorkers(driver, problem), OwnReduce(1)
        member.code, member.thing = handle, class_of_workers(object)()
        group = ExceptionGroup("all", [member])
        member.group, group.__cause__ = group, Boom(1, handle)
        throw(group, details={"handle": handle, "sizes": np.arange(3)}, many=[handle] * 1000)

    group = raised(de.task(fail)())
    (member,), handle = group.exceptions, group.details["handle"]
    assert (type(group), type(member), member.group) == (ExceptionGroup, OwnReduce, group)
    assert (repr(handle), handle.host, handle.tags) == ("<handle>", "db", [range(3)])
    assert group.details["sizes"].tolist() == [0, 1, 2]
    assert repr(group.many) == repr([handle] * 1000)
    assert (repr(member.code), repr(group.__cause__)) == ("<handle>", "Boom(1, <handle>)")
    assert "only_on_workers.Theirobject" in repr(member.thing)


def test_an_error_whose_class_the_driver_cannot_load_leaves_its_text(raised):
    def fail():
        raise class_of_workers(ValueError)("text") from Boom(1)

    error = raised(de.task(fail)())
    assert (type(error), type(error.__cause__)) == (de.EngineError, Boom)
    assert str(error).endswith("cannot be loaded in this process: TheirValueError: text")
    assert traceback.extract_tb(error.__traceback__)[-1].name == "fail"


def test_an_error_is_recovered_when_its_op_is_not_held(engine):
    driver, tile = os.getpid(), np.ones(1)

    @de.task
    def fail(tile: de.InOut):
        raise Boom(StaysOnWorkers(driver))

    gate = engine.new_var()
    with left_on_workers(engine, gate):
        engine.push(lambda op_ctx: None, reads=[gate], writes=[tile])
        fail(tile)
    with pytest.raises(Boom, match="<handle>"):
        engine.wait_for_all(TIMEOUT)


def test_an_error_leaves_its_text_if_its_worker_cannot_be_asked(raised, client, monkeypatch):
    def refuse(*args, **options):
        raise ConnectionError("the worker has gone")

    def fail(driver):
        raise Boom("text", StaysOnWorkers(driver))

    monkeypatch.setattr(client, "run", refuse)
    error = raised(de.task(fail)(os.getpid()))
    assert type(error) is de.EngineError and str(error).endswith("Boom: ('text', <handle>)")
    assert "loading it raised OSError: not here" in error.__notes__
    assert traceback.extract_tb(error.__traceback__)[-1].name == "fail"


def test_a_missing_attribute_does_not_send_a_large_object(raised):
    error = raised(de.task(lambda: np.ones(10**6).missing)())
    assert (type(error), error.name, error.obj) == (AttributeError, "missing", None)


def test_long_chains_deep_tracebacks_and_cycles_arrive(raised):
    error, codes = raised(de.task(chained)(2000)), []
    while error is not None:
        codes.append(error.code)
        error = error.__cause__
    assert codes == list(range(2000))[::-1]

    error = raised(de.task(recurse)())
    assert type(error) is RecursionError and len(traceback.extract_tb(error.__traceback__)) > 500

    def cycle():
        member = Boom()
        member.__context__ = member.group = group = ExceptionGroup("all", [member])
        group.code = 3
        raise group from Boom(1)

    group = raised(de.task(cycle)())
    assert group.exceptions[0].__context__ is group.exceptions[0].group is group
    assert (group.code, group.__cause__.args) == (3, (1,))
    assert traceback.extract_tb(group.__traceback__)[-1].name == "cycle"


def test_pickling_registers_nothing():
    class Fresh(Exception):
        pass

    before = dict(copyreg.dispatch_table)
    Pickler.dumps(caught(lambda: throw(Fresh())))
    assert copyreg.dispatch_table == before


def test_a_class_of_the_script_is_caught_and_left_as_it_was():
    result = run_script("""
        from tests.cluster.conftest import started_cluster

        unit = "m"

        class TooLong(Exception):
            __slots__ = ("length",)

            def __init__(self, *, length):
                self.length = length

            def __str__(self):
                return f"{self.length} {unit}"

        @de.task
        def fail():
            raise TooLong(length=3)

        with started_cluster() as client, de.Engine(cluster=client):
            try:
                fail().result()
            except TooLong as error:
                print(error)
                unit = "km"
                print(error)
    """)
    assert result.stdout == "3 m\n3 km\n"
