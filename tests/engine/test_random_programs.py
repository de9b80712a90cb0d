"""Random programs, failures and all, against running their steps one by one."""

import queue
import threading
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import depengine as de
from tests import probes
from tests.support import MODES, TIMEOUT, Boom, started

VARIABLES = 6
ONLY_ORDERS = 0  # the variable made with carries_failure=False


class Push(NamedTuple):
    reads: list
    writes: list
    overwrites: list
    ending: str
    is_async: bool
    no_skip: bool
    priority: int
    prop: de.FnProperty


class Clear(NamedTuple):
    targets: list


class Fence(NamedTuple):
    target: int


class Bulk(NamedTuple):
    size: int


variable = st.integers(0, VARIABLES - 1)
some = st.lists(variable, max_size=2)
push = st.builds(
    Push,
    reads=st.lists(variable, max_size=3),
    writes=some,
    overwrites=some,
    ending=st.sampled_from(["return"] * 8 + ["raise", "cancel"]),
    is_async=st.booleans(),
    no_skip=st.sampled_from([False] * 5 + [True]),
    priority=st.integers(-1, 1),
    prop=st.sampled_from(de.FnProperty),
)
others = st.builds(Clear, some) | st.builds(Fence, variable) | st.builds(Bulk, st.integers(0, 4))
step = st.integers(0, 4).flatmap(lambda roll: push if roll else others)


def compute(data, index, step):
    seen = hash((index, *[data[var] for var in step.reads + step.writes]))
    for var in step.writes + step.overwrites:
        data[var] = hash((seen, var))
    if step.ending == "raise":
        raise Boom(index)
    return seen


class Sequential:
    def __init__(self, program):
        self.data, self.versions = [0] * VARIABLES, [0] * VARIABLES
        self.failed, self.outcomes = set(), {}
        for index, step in enumerate(program):
            if isinstance(step, Push):
                self.outcomes[index] = self.push(index, step)
            elif isinstance(step, Clear):
                self.failed -= set(step.targets) or self.failed
            elif isinstance(step, Fence):
                self.outcomes[index] = ("failed" if step.target in self.failed else "done"), None

    def push(self, index, step):
        needed, written = {*step.reads, *step.writes}, {*step.writes, *step.overwrites}
        if step.ending == "cancel":
            state = "cancelled"
        elif needed & self.failed and not step.no_skip:
            state = "skipped"
        else:
            try:
                value = compute(self.data, index, step)
            except Boom:
                state = "failed"
            else:
                for var in written:
                    self.versions[var] += 1
                self.failed -= set() if step.no_skip else written
                return "done", value
        self.failed |= written - {ONLY_ORDERS}
        return state, None


@contextmanager
def completer():
    """A thread that does the work of async ops."""
    jobs = queue.SimpleQueue()

    def serve():
        for op_ctx, *args in iter(jobs.get, None):
            try:
                op_ctx.async_on_complete(result=compute(*args))
            except Boom as error:
                op_ctx.async_on_complete(error)

    thread = threading.Thread(target=serve, daemon=True)
    thread.start()
    try:
        yield lambda *job: jobs.put(job)
    finally:
        jobs.put(None)
        thread.join(TIMEOUT)


def push_step(engine, variables, complete_later, data, index, step):
    options = {
        role: [variables[var] for var in getattr(step, role)]
        for role in ("reads", "writes", "overwrites")
    }
    if step.ending == "cancel":
        gate, gate_ctx = started(engine)
        options["reads"].append(gate)
    options.update(no_skip=step.no_skip, priority=step.priority, prop=step.prop)
    if step.is_async:
        op = engine.push_async(complete_later, data, index, step, **options)
    else:
        op = engine.push(lambda op_ctx: compute(data, index, step), **options)
    if step.ending == "cancel":
        assert op.cancel()
        gate_ctx.async_on_complete()
    return op


@pytest.mark.parametrize("mode", MODES)
@settings(max_examples=150)
@given(st.lists(step, min_size=10, max_size=50), st.integers(0, 1000), st.booleans())
def test_results_and_failures_equal_the_sequential_run(mode, program, seed, all_at_once):
    expected = Sequential(program)
    data, ops = [0] * VARIABLES, {}
    with completer() as complete_later, de.Engine(3, mode=mode, seed=seed) as engine:
        variables = [engine.new_var(carries_failure=i != ONLY_ORDERS) for i in range(VARIABLES)]
        _, start_ctx = started(engine, reads=variables)
        if not all_at_once:
            start_ctx.async_on_complete()
        with ExitStack() as bulks:
            for index, step in enumerate(program):
                if isinstance(step, Push):
                    ops[index] = push_step(engine, variables, complete_later, data, index, step)
                elif isinstance(step, Clear):
                    engine.clear_failure(*[variables[var] for var in step.targets])
                elif isinstance(step, Fence):
                    ops[index] = engine.fence(variables[step.target])
                else:
                    bulks.enter_context(engine.bulk(step.size))
                probes.check_invariants(engine)
        if all_at_once:
            start_ctx.async_on_complete()
        try:
            engine.wait_for_all(TIMEOUT)
            error = None
        except (Boom, de.DependencyError) as raised:
            error = raised
        failed = {i for i, var in enumerate(variables) if engine.fence(var).state == "failed"}

    outcomes = {
        i: (op.state, op.result(0) if op.state == "done" else None) for i, op in ops.items()
    }
    assert outcomes == expected.outcomes
    assert (data, failed) == (expected.data, expected.failed)
    assert [var.version for var in variables] == expected.versions

    pushes = [(i, op.state) for i, op in ops.items() if isinstance(program[i], Push)]
    first = next((i for i, state in pushes if state == "failed"), None)
    if isinstance(error, de.DependencyError):
        # Only a cancellation is reported early enough to make a later skip a failure of its own.
        assert {"cancelled", "skipped"} <= {s for i, s in pushes if first is None or i < first}
    else:
        assert first == (error and error.args[0])
