"""The core's interfaces, driven by stand-ins for what plugs into them."""

from contextvars import copy_context

import pytest

from depengine.engine.core.access import READ, WRITE, new_var_node
from depengine.engine.core.failures import raised
from depengine.engine.core.interfaces import Executor, Job, Observer, Targets
from depengine.engine.core.node import new_node
from depengine.engine.core.scheduler import Scheduler
from depengine.engine.core.spec import new_spec
from depengine.engine.core.thread_state import this_thread
from tests import probes
from tests.support import Boom, needs_interpreted, nothing


class Recorder(Observer):
    def __init__(self):
        self.log = []

    def pushed(self, op):
        self.log.append(f"pushed {op.spec.name}")

    def ready(self, op):
        self.log.append(f"ready {op.spec.name}")

    def started(self, op):
        self.log.append(f"started {op.spec.name}")

    def finished(self, op, state):
        self.log.append(f"{state} {op.spec.name}")


def test_an_observer_sees_each_step(make_engine):
    engine = make_engine(mode="serial")
    probes.observe(engine, recorder := Recorder())
    engine.push(nothing, name="a")
    assert recorder.log == ["pushed a", "ready a", "started a", "done a"]


class OneVariable(Targets):
    def __init__(self, var, mode):
        self.var, self.mode = var, mode

    def resolve(self, op):
        op.add_use(self.var, self.mode)


class ByHand(Executor):
    """An executor, and a domain, whose ops the test launches and finishes."""

    def __init__(self):
        self._scheduler = Scheduler(None, 0)
        self.var = new_var_node(self._scheduler, None, True)

    def submit(self, op):
        self._scheduler.start(op)

    def push(self, domain=None, mode=WRITE):
        op, job = new_node(new_spec(self._scheduler, "op", "op")), Job()
        job.domain = domain
        op.set_call(nothing, (), copy_context())
        op.route(self, job)
        op.set_targets(OneVariable(self.var, mode))
        self._scheduler.accept(op, this_thread())
        probes.check_invariants(self)
        return op

    def launch(self, op):
        self._scheduler.lock.call(self._scheduler.launch, op, True)
        probes.check_invariants(self)

    def finish(self, op, error=None):
        self._scheduler.lock.call(self._scheduler.finish, op, error and raised(op.spec, error))
        probes.check_invariants(self)


def states(*ops):
    return " ".join(op.phase.state for op in ops)


def test_targets_that_resolve_to_variables_follow_the_conflict_rule():
    executor = ByHand()
    ops = [executor.push(mode=mode) for mode in (READ, READ, WRITE, READ)]
    assert states(*ops) == "running running pending pending"
    executor.finish(ops[1])
    executor.finish(ops[0])
    assert states(*ops) == "done done running pending"
    executor.finish(ops[2])
    executor.finish(ops[3])


def test_an_edge_is_released_at_launch_only_within_a_domain():
    executor = ByHand()
    ops = [executor.push(executor), executor.push(executor), executor.push()]
    executor.launch(ops[0])
    executor.launch(ops[1])
    assert states(*ops) == "running running pending"
    executor.finish(ops[0])
    executor.finish(ops[1])
    assert states(*ops) == "done done running"
    executor.finish(ops[2])


@pytest.mark.parametrize(("error", "ends"), [(None, "done done"), (Boom(), "failed skipped")])
def test_no_op_finishes_before_its_predecessor(error, ends):
    executor = ByHand()
    first, second = executor.push(executor), executor.push(executor)
    executor.launch(first)
    executor.finish(second)
    assert not second.phase.is_done
    executor.finish(first, error)
    assert states(first, second) == ends


@needs_interpreted
def test_an_illegal_change_of_phase_is_refused():
    executor = ByHand()
    op = executor.push()
    with pytest.raises(AssertionError, match="in function> cannot become <Phase in function"):
        executor._scheduler.lock.call(executor._scheduler.start, op)


@needs_interpreted
def test_a_change_without_the_lock_is_refused():
    executor = ByHand()
    op = executor.push()
    with pytest.raises(AssertionError, match="the lock is not held"):
        executor._scheduler.finish(op, None)
