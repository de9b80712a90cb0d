import threading
import time

import pytest

from depengine.ctx.cuda import timing
from depengine.ctx.cuda.devices import Device
from tests.gpu.support import DOWNLOAD, launch, push, settled
from tests.support import TIMEOUT, Boom, nothing
from tests.traces import edges, ops, track_names


def test_a_span_is_the_devices_time_on_its_streams_track(threaded, gpu, cupy, file):
    x = settled(cupy, 1)
    with threaded.trace(file), gpu.stalls() as stall:
        launch(threaded, stall, writes=[x], name="slow")
        launch(threaded, lambda: x + x, reads=[x], name="next", prop=DOWNLOAD)
        with pytest.raises(TimeoutError):
            threaded.wait_for_all(0.2)
    found = ops(file)
    slow, following = found["slow"], found["next"]
    assert slow["dur"] > 50_000 and following["ts"] > slow["ts"] + slow["dur"] - 10
    assert slow["tid"] != following["tid"]
    assert all("gpu(0)" in track_names(file)[op["tid"]] for op in (slow, following))
    assert [edge[:3] for edge in edges(file)] == [("slow", "next", "RAW")]


def test_spans_keep_their_order_when_the_clocks_are_matched_again(
    threaded, gpu, cupy, file, monkeypatch
):
    def record_late(device, stream, is_timed=False):
        """The second match of the clocks finds the device 30 ms slow to answer."""
        if is_late.is_set() and timing._lock.locked():
            time.sleep(0.03)
        return record(device, stream, is_timed)

    record, is_late = Device.record, threading.Event()
    monkeypatch.setattr(Device, "record", record_late)
    monkeypatch.setattr(timing, "_REFERENCE_LIFE_NS", 0)
    x = settled(cupy, 1)
    with threaded.trace(file), gpu.stalls() as stall:
        launch(threaded, stall, writes=[x], name="slow")
        is_late.set()
        launch(threaded, int, reads=[x], name="next", prop=DOWNLOAD)
    slow, following = ops(file)["slow"], ops(file)["next"]
    assert following["ts"] > slow["ts"] + slow["dur"] - 10


def test_one_slow_answer_does_not_move_spans_before_the_host_ops_they_follow(
    threaded, gpu, cupy, file, monkeypatch
):
    def record_late(device, stream, is_timed=False):
        if timing._lock.locked() and delays:
            time.sleep(delays.pop())
        return record(device, stream, is_timed)

    record, delays = Device.record, [0.5]
    monkeypatch.setattr(Device, "record", record_late)
    monkeypatch.setattr(timing, "_references", {})
    x, var = settled(cupy, 1), threaded.new_var()
    with threaded.trace(file):
        launch(threaded, int, writes=[x], name="first")
        threaded.push(nothing, writes=[var], name="host")
        launch(threaded, int, reads=[var], writes=[x], name="next")
    host, following = ops(file)["host"], ops(file)["next"]
    assert not delays
    assert following["ts"] > host["ts"] - 250_000


def test_traced_ops_are_nvtx_ranges_even_if_they_fail(engine, cupy, file, monkeypatch):
    def fail():
        raise Boom

    log, begin, end = [], cupy.cuda.nvtx.RangePush, cupy.cuda.nvtx.RangePop
    monkeypatch.setattr(cupy.cuda.nvtx, "RangePush", lambda name: (log.append(name), begin(name)))
    monkeypatch.setattr(cupy.cuda.nvtx, "RangePop", lambda: (log.append(None), end()))
    push(engine, int, name="untraced").result(TIMEOUT)
    with engine.trace(file), pytest.raises(Boom):
        push(engine, fail, name="traced").result(TIMEOUT)
    assert log == ["traced", None]
    assert ops(file)["traced"]["args"]["state"] == "failed"
