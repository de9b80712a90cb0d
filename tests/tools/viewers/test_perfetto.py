import random

import pytest
import trio

import depengine as de
from tests.support import TIMEOUT, Boom, boom, nothing
from tests.tools.viewers.perfetto import query
from tests.traces import edges, events, track_names

SLICES = """select json_group_array(json_array(slice.name, thread.name)) from slice
    join thread_track on thread_track.id = track_id join thread using (utid)"""
ARROWS = """select json_group_array(json_array(a.name, b.name)) from flow
    join slice a on a.id = slice_out join slice b on b.id = slice_in"""
COUNTERS = "select json_group_array(name) from counter_track"
ERRORS = "select json_group_array(name) from stats where value > 0 and severity != 'info'"


def record(engine, path):
    """All that might overlap on a track: async ops, nested waits, spans and ops that never ran."""

    async def sleeper(op_ctx):
        with de.span("asleep"):
            await trio.lowlevel.checkpoint()

    def parent(op_ctx):
        with de.span("inner"):
            engine.push(nothing, name="child").result(TIMEOUT)

    rng, variables = random.Random(0), [engine.new_var() for _ in range(12)]
    with engine.trace(path), de.span('"outer" 行列'):
        for number in range(400):
            fn = boom if number == 350 else rng.choice([nothing, nothing, sleeper, parent])
            *reads, write = rng.sample(variables, 3)
            engine.push(fn, reads=reads, writes=[write], name=f"op {number}")
        de.mark("pushed")
        de.counter("loss", 0.5)
        with pytest.raises(Boom):
            engine.wait_for_all(TIMEOUT)


@pytest.mark.parametrize("name", ["trace.json", "trace.json.gz"])
def test_perfetto_finds_every_slice_and_arrow(engine, tmp_path, name):
    record(engine, path := tmp_path / name)
    slices, arrows, counters, errors = query(path, SLICES, ARROWS, COUNTERS, ERRORS)
    tracks, written = track_names(path), events(path, ph="X") + events(path, ph="i")
    assert errors == []
    assert sorted(slices) == sorted([event["name"], tracks[event["tid"]]] for event in written)
    assert len(arrows) > 400
    assert sorted(map(tuple, arrows)) == sorted({edge[:2] for edge in edges(path)})
    assert sorted(counters) == ["loss value", "pending ops value"]
