"""The soak's programs pass on a sound engine, and its checks fail after sabotage."""

import random
from collections import Counter

import pytest

from depengine.engine.compiled import program
from tests.soak.compiled import graphs, shapes
from tests.soak.ledger import Ledger
from tests.soak.programs.catalogue import PROGRAMS, load_available, run_program
from tests.soak.programs.graphs import native_graphs
from tests.soak.tally import report
from tests.support import Boom


def need(function):
    if function not in load_available():
        pytest.skip("needs Dask or a C compiler")


@pytest.mark.parametrize("function", PROGRAMS, ids=lambda function: function.__name__)
def test_each_program_passes(make_engine, function):
    need(function)
    engine = make_engine(mode="shuffle", seed=0)
    with Ledger().listening() as ledger:
        run_program(function, engine, random.Random(0), ledger)
        with ledger.reporting():
            engine.wait_for_all()
    ledger.check()
    assert any(ledger.tally[feature] for feature in PROGRAMS[function])


def test_dropped_edges_are_found(make_engine, monkeypatch):
    def without_reads(reads, writes, edges=program.Edges):
        return edges([[] for _ in reads], writes)

    need(native_graphs)
    monkeypatch.setattr(program, "Edges", without_reads)
    monkeypatch.setattr(graphs, "SHAPES", [shapes.wavefront])
    graph = graphs.RandomGraph(make_engine(mode="shuffle", seed=0), random.Random(1), 20)
    graph.launch(5, salt=0)
    with pytest.raises(AssertionError, match="misread"):
        graph.check()


def test_a_swallowed_failure_is_found():
    ledger = Ledger()
    with pytest.raises(Boom):
        ledger.fail()
    with pytest.raises(AssertionError, match="lost failures"):
        ledger.check()


def test_a_feature_must_run_unless_it_is_unavailable():
    report(Counter(ran=1), ["ran", "idle"], unavailable=["idle"])
    with pytest.raises(AssertionError, match=r"never ran: \['idle'\]"):
        report(Counter(ran=1), ["ran", "idle"])
