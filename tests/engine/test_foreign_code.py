"""None of the user's code runs under the engine's lock, and odd objects do no harm."""

import asyncio
import contextvars
import gc
import threading
import weakref
from contextlib import nullcontext, suppress

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

import depengine as de
from tests import probes
from tests.support import (
    FREE_THREADED,
    TIMEOUT,
    Gate,
    eventually,
    held,
    in_thread,
    needs_compiled,
    no_collection,
    nothing,
    run_script,
    started,
)

SPECIAL_METHODS = """
    getattribute getattr setattr delattr repr str format bytes hash eq ne lt le gt ge bool len iter
    next reversed contains getitem setitem index int float add radd mod call reduce reduce_ex copy
    deepcopy sizeof dir del array array_finalize
"""
# A class that lacks one of these gains it only as a refusal, which leaves its behaviour alone.
ABSENT = {"getattr": AttributeError, "del": None}


class Watch:
    """Makes classes whose special methods note whether the engine's lock is held."""

    def __init__(self):
        self.calls, self.under_the_lock = 0, []

    def note(self, name):
        self.calls += 1
        # Without the GIL, Python frees what other threads have dropped between any two bytecodes.
        if probes.holds_a_lock() and not (FREE_THREADED and name.endswith("__del__")):
            self.under_the_lock.append(name)

    def subclass(self, base, **extra):
        methods = {
            f"__{name}__": self._method(base, name)
            for name in SPECIAL_METHODS.split()
            if name in ABSENT or getattr(base, f"__{name}__", None) is not None
        }
        return type(f"Watched{base.__name__}", (base,), {**methods, **extra})

    def _method(self, base, name):
        def method(obj, *args, **kwargs):
            self.note(f"{base.__name__}.__{name}__")
            if hasattr(base, f"__{name}__"):
                return getattr(super(type(obj), obj), f"__{name}__")(*args, **kwargs)
            if ABSENT[name] is not None:
                raise ABSENT[name](*args)

        return method


@pytest.fixture
def watch():
    watch = Watch()
    if not de.COMPILED:
        gc.disable()  # A collection may start anywhere, as a signal handler may.
    yield watch
    gc.enable()
    gc.collect()
    assert watch.calls
    assert not watch.under_the_lock


class Everything:
    def __call__(self, *args):
        return type(self)()

    def __len__(self):
        return 0

    def __iter__(self):
        return iter(())

    def __getitem__(self, key):
        raise KeyError(key)

    def __index__(self):
        return 1

    def __float__(self):
        return 1.0


MAKERS = {
    "object": lambda watch: watch.subclass(Everything)(),
    "array": lambda watch: np.zeros(4).view(watch.subclass(np.ndarray)),
    "list": lambda watch: watch.subclass(list)([np.zeros(1), watch.subclass(Everything)()]),
    "dict": lambda watch: watch.subclass(dict)({watch.subclass(str)("key"): np.zeros(1)}),
    "tuple": lambda watch: watch.subclass(tuple)([np.zeros(1)]),
    "buffer": lambda watch: memoryview(watch.subclass(bytearray)(4)),
    "base of an array": lambda watch: np.frombuffer(watch.subclass(bytearray)(8)),
}


@pytest.fixture(params=MAKERS)
def make(request, watch):
    return lambda: MAKERS[request.param](watch)


@de.task
def read(thing):
    pass


@de.task
def overwrite(thing: de.Out):
    pass


@de.task
def fail(thing: de.InOut):
    raise KeyError


def test_the_watch_notices_the_lock(threaded):
    watch = Watch()
    threaded._scheduler.lock.read(len, watch.subclass(list)())
    assert watch.under_the_lock == ["list.__len__"]


def test_arguments_and_results(engine, make):
    with engine.activate():
        with held(engine) as gate:
            made = de.task(lambda _: make())(gate)
            early = read(made)
            read(make())
        early.result(TIMEOUT)
        read(made).result(TIMEOUT)
        del made, early
        de.task(make)()
        engine.wait_for_all(TIMEOUT)


def test_failed_objects_that_are_healed_cleared_or_dropped(engine, make):
    with engine.activate():
        healed, cleared = make(), make()
        for thing in (healed, cleared, make()):
            assert type(fail(thing).exception(TIMEOUT)) is KeyError
            assert type(read(thing).exception(TIMEOUT)) is de.DependencyError
        overwrite(healed).result(TIMEOUT)
        read(healed).result(TIMEOUT)
        del thing, healed
        engine.wait_for_all(TIMEOUT)
        engine.clear_failure()
        del cleared
        engine.wait_for_all(TIMEOUT)


def test_ops_that_are_cancelled_replayed_or_traced(engine, make, file):
    with engine.activate(), engine.trace(file):
        with held(engine) as gate:
            assert de.task(lambda *_: None)(gate, make()).cancel()
            assert "held" in engine.describe()
        with engine.capture() as graph:
            read(de.task(make)())
            read(make())
        graph.launch().result(TIMEOUT)
        graph.launch()
        del graph


def test_errors(engine, watch):
    def raises(op_ctx):
        raise watch.subclass(ValueError)(watch.subclass(Everything)())

    var = engine.new_var()
    engine.push(raises, writes=var)
    engine.push(raises)
    engine.push(lambda op_ctx: op_ctx.input_error, reads=var, no_skip=True)
    engine.push(nothing, reads=var)
    started(engine)[1].async_on_complete(watch.subclass(ValueError)())
    with pytest.raises(ValueError):
        engine.wait_for_all(TIMEOUT)
    with pytest.raises(ValueError), engine.group():
        engine.push(raises)
    engine.clear_failure()


def test_functions_options_callbacks_and_context_variables(engine, watch, file):
    thing, text, number = map(watch.subclass, (Everything, str, int))
    variable = contextvars.ContextVar("variable")

    def push():
        variable.set(thing())
        var = engine.new_var(text("var"), carries_failure=thing())
        holder = watch.subclass(Everything, __depengine_var__=lambda _: var)()
        with held(engine, writes=holder):
            options = {"name": text("op"), "priority": number(1), "no_skip": thing()}
            op = engine.push(thing(), thing(), reads=watch.subclass(list)([holder]), **options)
            op.add_done_callback(thing())
            references.append(weakref.ref(op, thing()))
            engine.push(thing(), reads=var).cancel()
            engine.delete_var(var, thing())
            assert "'op'" in engine.describe()
            with pytest.raises(TimeoutError):
                op.result(watch.subclass(float)(0))
        op_ctx = started(engine)[1]
        op_ctx.on_cancel(thing())
        op_ctx.async_on_complete(result=thing())
        engine.seed(number(1))

    references = []
    with engine.trace(file):
        contextvars.Context().run(push)


def test_async_ops(threaded, watch):
    async def make(op_ctx, argument):
        return type(argument)()

    with threaded.activate():
        read(threaded.push(make, watch.subclass(Everything)())).result(TIMEOUT)


@needs_compiled
@pytest.mark.skipif(FREE_THREADED, reason="it counts allocations in batches, so would not collect")
def test_no_collection_starts_under_the_lock(engine):
    def note(phase, details):
        are_locked.add(probes.holds_a_lock())
        # Each collection starts the count again, so this brings the next one close.
        kept.append([set() for _ in range(3)])

    are_locked, kept, thresholds = set(), [], gc.get_threshold()
    gc.callbacks.append(note)
    gc.set_threshold(1, 10**6, 10**6)
    try:
        with engine.activate(), held(engine) as gate:
            for _ in range(20):
                read([read(gate)])
                engine.stats()
                engine.describe()
                with pytest.raises(TimeoutError):
                    gate.result(0)
                with pytest.raises(ZeroDivisionError):
                    probes.while_locked(engine, lambda: 1 / 0)
    finally:
        gc.set_threshold(*thresholds)
        gc.callbacks.remove(note)
    assert are_locked == {False}


@needs_compiled
def test_the_collector_stays_paused_until_the_last_engine_is_unlocked(make_engine):
    first, second = Gate(), Gate()
    with in_thread(probes.while_locked, make_engine(), lambda: first()) as earlier:
        first.wait_until_entered()
        with in_thread(probes.while_locked, make_engine(), lambda: second()):
            second.wait_until_entered()
            first.open()
            earlier.result(TIMEOUT)
            is_enabled = gc.isenabled()
            second.open()
    assert not is_enabled
    assert gc.isenabled()


def test_a_collector_that_the_program_has_disabled_stays_disabled(threaded):
    with no_collection():
        threaded.stats()
        assert not gc.isenabled()


@needs_compiled
@pytest.mark.parametrize("feature", ["async op", "result", "failed array", "group", "replay"])
def test_ctrl_c_finds_no_interpreted_code_under_the_lock(make_engine, feature):
    engine = make_engine(2, mode="threaded" if feature == "async op" else "serial")
    array = np.ones(4)

    async def later(op_ctx):
        pass

    def act():
        if feature == "async op":
            engine.push(later).result(TIMEOUT)
        elif feature == "result":
            with held(engine) as gate:
                read(de.task(lambda _: array)(gate))
        elif feature == "failed array":
            fail(array[::2]).exception()
            read(array).exception()
            overwrite(array[:1])
            overwrite(array)
        elif feature == "group":
            with engine.group(), engine.bulk(2):
                engine.push(nothing).add_done_callback(id)
        else:
            with engine.capture() as graph:
                read(array)
            graph.launch().result()
        engine._scheduler.lock.call(control)

    def control():
        pass

    with engine.activate():
        assert probes.interpreted_calls_under_the_lock(act) == [control.__qualname__]


def use_huge_views(engine):
    """Nothing reads these views, which reach far beyond their memory."""
    cube = as_strided(np.zeros(1, "u1"), (40, 50_000, 50_000), (50_000**2, 50_000, 1))
    views = [cube[::2, ::3, 5:], cube[1::3, 7:, ::2], cube[::7, 9], cube[3:, :9, :9], cube[:, 1, 1]]
    with held(engine, writes=views):
        for view in views:
            read(view)
    fail(cube).exception()
    for view in (*views, cube):
        overwrite(view)


def close_a_cycle(engine):
    fences = []
    with held(engine) as first:
        engine.push(lambda _: engine.push(nothing, reads=fences), reads=first)
        fences.append(engine.fence())
    assert type(fences[0].exception()) is de.DeadlockError


def use_seeds_replays_and_groups(engine):
    var = engine.new_var()
    engine.push(lambda _: engine.push(nothing, requests=de.ResourceRequest.RANDOM))
    with engine.capture() as graph:
        engine.push(nothing, writes=var)
    with engine.group(), engine.bulk(2), held(engine, writes=var):
        graph.launch().cancel()
    engine.clear_failure()


@needs_compiled
@pytest.mark.parametrize("act", [use_huge_views, close_a_cycle, use_seeds_replays_and_groups])
def test_no_signal_handler_runs_under_the_lock(make_engine, act):
    with make_engine(mode="serial").activate() as engine:
        assert probes.signal_checks_under_the_lock(lambda: act(engine)) == 0
        assert probes.signal_checks_under_the_lock(engine.describe) > 0


def test_a_result_may_take_a_lock_that_a_pusher_holds(threaded):
    lock, is_inside, gate = threading.Lock(), threading.Event(), Gate()

    class Lazy:
        def __depengine_parts__(self):
            is_inside.set()
            with lock:
                return []

    with threaded.activate():
        consumer = read(de.task(lambda: gate() or Lazy())())
    with lock:
        gate.open()
        assert is_inside.wait(TIMEOUT)
        with in_thread(threaded.push, nothing):
            pass
    consumer.result(TIMEOUT)


def test_an_item_that_cannot_be_inspected_does_not_unorder_the_rest_of_a_result(make_engine):
    class Awkward:
        def __getattr__(self, name):
            raise RuntimeError

    engine, array = make_engine(mode="shuffle", seed=0), np.zeros(1)

    @de.task
    def change(target: de.InOut):
        target += 1

    with engine.activate():
        made = de.task(lambda: [Awkward(), array, Awkward()])()
        made.result()
        seen = []
        for _ in range(8):
            seen.append(de.task(lambda items: items[1][0])(made))
            change(array)
        assert [op.result() for op in seen] == list(range(8))


class Empty(Exception):
    def __len__(self):
        return 0


class Hostile(Exception):
    def _refuse(self, *args):
        raise RuntimeError

    __bool__ = __eq__ = __hash__ = __str__ = __len__ = _refuse


@pytest.mark.parametrize("kind", [Empty, Hostile])
@pytest.mark.parametrize("wait", ["result", "future", "var", "all", "group", "await", "input"])
def test_an_error_need_not_be_true_or_comparable(engine, kind, wait):
    def raises(op_ctx):
        raise kind

    def passes_on(op_ctx):
        raise op_ctx.input_error

    async def awaits(op):
        await op

    var = engine.new_var()
    with pytest.raises(kind), engine.group() if wait == "group" else nullcontext():
        op = engine.push(raises, writes=var)
        {
            "result": op.result,
            "future": lambda: op.as_future().result(),
            "var": lambda: engine.wait_for_var(var),
            "all": engine.wait_for_all,
            "group": list,
            "await": lambda: asyncio.run(awaits(op)),
            "input": lambda: engine.push(passes_on, reads=var, no_skip=True).result(),
        }[wait]()
    with suppress(kind):
        engine.wait_for_all(TIMEOUT)


def test_current_op_can_complete_an_async_op(engine):
    op = engine.push_async(lambda _: de.current_op().async_on_complete(result=1))
    assert op.result(TIMEOUT) == 1


def test_asyncio_wait_refuses_an_op_and_takes_its_future(threaded):
    async def main():
        with held(threaded) as op, pytest.raises(TypeError, match="ensure_future"):
            await asyncio.wait([op])
        done, _ = await asyncio.wait([asyncio.ensure_future(op)], timeout=TIMEOUT)
        assert len(done) == 1

    asyncio.run(main())


@pytest.mark.parametrize("name", ["asyncio", "trio", "cupy", "torch", "multiprocessing"])
def test_a_module_that_is_still_being_imported_does_no_harm(name):
    result = run_script(f"""
        import types

        class Settings:
            pass

        engine = de.Engine()
        sys.modules[{name!r}] = types.ModuleType({name!r})
        with engine, engine.group():
            op = de.task(lambda settings: 1)(Settings())
            op.add_done_callback(id)
        print(op.result())
    """)
    assert (result.stdout, result.stderr) == ("1\n", "")


def test_functions_from_many_threads_get_their_own_push_sites(threaded, eager_switching):
    def push_from_new_code(number):
        for index in range(200):
            scope = {"engine": threaded}
            file = f"file{number}-{index}"
            exec(compile("op = engine.push(lambda _: None)", file, "exec"), scope)
            assert f"pushed at {file}:1" in repr(scope["op"])

    with in_thread(push_from_new_code, 0), in_thread(push_from_new_code, 1):
        push_from_new_code(2)
    eventually(lambda: threaded.stats()["done"] == 600)
