"""The seams, driven by stand-ins for what plugs into them."""

import pytest

from depengine.engine.core.failures import raised
from depengine.engine.core.lock import this_thread
from depengine.engine.core.node import OpNode, VarNode
from depengine.engine.core.scheduler import Scheduler
from depengine.engine.core.seams import Lane, Observer, Resolver
from tests.support import TIMEOUT, Boom, held, nothing


class Recorder(Observer):
    def __init__(self):
        self.log = []

    def pushed(self, op):
        self.log.append(f"pushed {op.name}")

    def ready(self, op):
        self.log.append(f"ready {op.name}")

    def started(self, op):
        self.log.append(f"started {op.name}")

    def finished(self, op):
        self.log.append(f"{op.state} {op.name}")


def test_an_observer_sees_each_step(make_engine):
    engine = make_engine(mode="serial")
    engine._scheduler.observer = recorder = Recorder()
    engine.push(nothing, name="a")
    assert recorder.log == ["pushed a", "ready a", "started a", "done a"]


class ByNumber(Resolver):
    def __init__(self, scheduler):
        self.variables = [VarNode(scheduler, None, True) for _ in range(2)]

    def claim(self, target, argument, reads, writes):
        return (target, reads, writes) if isinstance(target, int) else None

    def resolve(self, op):
        for number, reads, writes in op.claims:
            op.add_use(self.variables[number], reads, writes)


def test_a_resolver_adds_a_kind_of_target(engine):
    engine._scheduler.resolver = ByNumber(engine._scheduler)
    with held(engine, writes=0):
        blocked = engine.push(nothing, reads=0)
        engine.push(nothing, reads=1).result(TIMEOUT)
        assert blocked.state == "pending"


class ByHand(Lane):
    """A lane, and a domain, whose ops the test launches and finishes."""

    def __init__(self):
        self.scheduler = Scheduler(None, 0)
        self.var = VarNode(self.scheduler, None, True)

    def submit(self, op, thread):
        self.scheduler.start(op)

    def push(self, domain):
        op = OpNode(self.scheduler, "op", "op")
        op.fn, op.lane, op.domain = nothing, self, domain
        op.add_use(self.var, True, True)
        self.scheduler.accept(op, this_thread())
        return op

    def launch(self, op):
        self.scheduler.lock.call(self.scheduler.launch, op, this_thread())

    def finish(self, op, error=None):
        failure = error and raised(op, error)
        self.scheduler.lock.call(self.scheduler.finish, op, failure, this_thread())


def test_an_edge_is_released_at_launch_only_within_a_domain():
    lane = ByHand()
    ops = [lane.push(lane), lane.push(lane), lane.push(None)]
    lane.launch(ops[0])
    lane.launch(ops[1])
    assert [op.state for op in ops] == ["running", "running", "pending"]
    lane.finish(ops[0])
    lane.finish(ops[1])
    assert [op.state for op in ops] == ["done", "done", "running"]
    lane.finish(ops[2])


@pytest.mark.parametrize(("error", "states"), [(None, "done done"), (Boom(), "failed skipped")])
def test_no_op_finishes_before_its_predecessor(error, states):
    lane = ByHand()
    first, second = lane.push(lane), lane.push(lane)
    lane.launch(first)
    lane.finish(second)
    assert not second.done
    lane.finish(first, error)
    assert [first.state, second.state] == states.split()
