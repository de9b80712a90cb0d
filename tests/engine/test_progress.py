import io
import os
import re
import signal
import sys
import threading
from contextlib import contextmanager

import numpy as np
import pytest

import depengine as de
from depengine.engine.progress import polling
from tests.support import TIMEOUT, Boom, boom, eventually, held, nothing, run_script

COLUMNS = 70


class Terminal:
    """Interprets what a bar sends. As in xterm, a full line wraps only when more text follows."""

    def __init__(self):
        self.sent = []

    def stream(self):
        terminal = self

        class Stream(io.StringIO):
            def isatty(self):
                return True

            def write(self, text):
                terminal.sent.append(text)
                return super().write(text)

        return Stream()

    def lines(self):
        lines, column = [""], 0
        for token in re.findall(r"\x1b\[[\d;]*\w|.", "".join(self.sent), re.DOTALL):
            if token == "\n" or (column == COLUMNS and len(token) == 1 and token != "\r"):
                lines.append("")
                column = 0
            if token == "\r":
                column = 0
            elif token == "\x1b[2K":
                lines[-1] = ""
            elif len(token) == 1 and token != "\n":
                lines[-1] = lines[-1][:column].ljust(column) + token + lines[-1][column + 1 :]
                column += 1
        return [line.rstrip() for line in lines]

    def wait_to_show(self, text):
        eventually(lambda: text in self.lines()[-1])


@pytest.fixture
def attach(monkeypatch):
    """A test calls this itself, since pytest replaces the streams after the fixtures have run."""

    def attach(*names):
        terminal = Terminal()
        monkeypatch.setenv("TERM", "xterm")
        monkeypatch.setenv("COLUMNS", str(COLUMNS))
        for name in names:
            monkeypatch.setattr(sys, name, terminal.stream())
        return terminal

    return attach


@de.task
def increment(x: de.InOut):
    x += 1


def test_a_log_gets_one_plain_line(engine, mode, capsys, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    for _ in range(5):
        engine.push(nothing)
    with engine.activate():
        assert de.wait(progress=True) is None
    out, err = capsys.readouterr()
    count = {"threaded": r"\d", "serial": 0, "shuffle": 5}[mode]
    assert out == "" and re.fullmatch(rf"100%  ({count})/\1 ops  \S+ ops/s  took [\d:]+\n", err)


def test_the_rate_covers_the_time_that_rich_takes_to_import(make_engine, capsys, monkeypatch):
    engine, clock = make_engine(mode="shuffle"), [0.0]

    @contextmanager
    def slow_import():
        yield
        clock[0] += 2

    monkeypatch.setattr(polling, "monotonic", lambda: clock[0])
    monkeypatch.setattr(polling, "SETUP_LOCK", slow_import())
    engine.push(nothing)
    engine.wait_for_all(progress=True)
    assert "1/1 ops  0.5 ops/s  took 0:00:02" in capsys.readouterr().err


def test_a_wait_for_targets_counts_only_what_they_need(make_engine, capsys):
    x, y = np.zeros(1), np.zeros(1)
    with make_engine(mode="shuffle").activate() as engine, held(engine):
        for array in [x] * 3 + [y] * 30:
            increment(array)
        de.wait(x, progress=True)
        assert x == 3 and capsys.readouterr().err.startswith("100%  3/3 ops")


def test_a_wait_for_a_result_counts_its_later_writers(make_engine, capsys):
    x = np.zeros(1)
    with make_engine(mode="shuffle").activate() as engine:
        op = engine.push(lambda op_ctx: x)
        op.result()
        increment(x)
        de.wait(op, progress=True)
    assert x == 1 and capsys.readouterr().err.startswith("100%  1/1 ops")


@pytest.mark.parametrize("has_target", [False, True])
def test_failures_and_timeouts_are_as_without_a_bar(engine, capsys, has_target):
    var = engine.new_var()
    targets, threads = [var] * has_target, threading.enumerate
    with engine.activate():
        with held(engine, writes=var), pytest.raises(TimeoutError, match="stuck behind"):
            de.wait(*targets, timeout=0.01, progress=True)
        assert re.match(r"0%  0/1 ops .* stopped after", capsys.readouterr().err)
        engine.push(boom, writes=var)
        with pytest.raises(Boom):
            de.wait(*targets, progress=True)
    assert "depengine-progress" not in [thread.name for thread in threads()]


def test_a_refused_wait_shows_no_bar(engine, capsys):
    with pytest.raises(de.DeadlockError):
        engine.push(lambda op_ctx: engine.wait_for_all(progress=True)).result(TIMEOUT)
    with engine.activate():
        for targets in [], [np.zeros(1)]:
            with pytest.raises(TypeError, match="timeout"):
                de.wait(*targets, timeout="1", progress=True)
            with engine.capture(), pytest.raises(de.EngineError, match="captured"):
                de.wait(*targets, progress=True)
    assert capsys.readouterr().err == ""


def test_a_cycle_is_reported(engine):
    var = engine.new_var()
    op = engine.push(lambda op_ctx: de.wait(var, progress=True), writes=var)
    with pytest.raises(de.DeadlockError, match="can never end"):
        op.result(TIMEOUT)


@pytest.mark.parametrize("mode", ["threaded", "shuffle"])
def test_a_terminal_shows_the_bar_below_what_ops_print(engine, attach):
    terminal, var = attach("stdout", "stderr"), engine.new_var()
    streams = sys.stdout, sys.stderr

    def speak(op_ctx):
        eventually(lambda: re.search(r"50%  1/2 ops  \S+ ops/s  [\d:]+ left", terminal.lines()[-1]))
        print("[bold]one", end="", flush=True)
        print(" line")
        terminal.wait_to_show("1/2 ops")
        streams[1].write("a handler's line\n")
        terminal.wait_to_show("1/2 ops")
        print("unfinished", end="", file=sys.stderr)

    engine.push(lambda op_ctx: terminal.wait_to_show("0/2 ops"), writes=var)
    engine.push(speak, writes=var)
    print("before", end="")
    engine.wait_for_all(TIMEOUT, progress=True)
    lines = ["bar" if " ops/s" in line else line for line in terminal.lines()]
    assert lines == ["before", "[bold]one line", "bar", "a handler's line", "unfinished", "bar", ""]
    assert "100%  2/2 ops" in terminal.lines()[-2] and (sys.stdout, sys.stderr) == streams
    assert sys.stdout.getvalue() == "before[bold]one line\n"


def test_redirected_output_stays_redirected(make_engine, attach, capsys):
    terminal, engine = attach("stderr"), make_engine(mode="shuffle")
    engine.push(lambda op_ctx: print("data"))
    engine.wait_for_all(progress=True)
    assert capsys.readouterr().out == "data\n" and len(terminal.lines()) == 2


def test_a_bar_inside_another_leaves_the_streams_in_order(make_engine, attach):
    terminal, outer, inner = attach("stdout", "stderr"), make_engine(mode="shuffle"), make_engine()
    streams = sys.stdout, sys.stderr
    outer.push(lambda op_ctx: inner.wait_for_all(progress=True))
    outer.wait_for_all(progress=True)
    assert re.findall(r"\d/\d", "\n".join(terminal.lines())) == ["0/0", "1/1"]
    assert (sys.stdout, sys.stderr) == streams


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
def test_ctrl_c_ends_the_wait_and_the_bar(threaded, attach):
    terminal, stream, has_ended = attach("stderr"), sys.stderr, threading.Event()
    var = threaded.new_var()

    def interrupt(op_ctx):
        terminal.wait_to_show("1/2 ops")
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        assert has_ended.wait(TIMEOUT)

    threaded.push(lambda op_ctx: terminal.wait_to_show("0/2 ops"), writes=var)
    threaded.push(interrupt, writes=var)
    with pytest.raises(KeyboardInterrupt):
        threaded.wait_for_all(progress=True)
    has_ended.set()
    assert "stopped after" in terminal.lines()[-2] and sys.stderr is stream


def test_a_missing_stderr_does_not_fail_the_wait(engine, monkeypatch):
    monkeypatch.setattr(sys, "stderr", None)
    op = engine.push(nothing)
    engine.wait_for_all(progress=True)
    assert op.done()


def test_rich_is_imported_only_for_a_bar():
    result = run_script("""
        for progress in False, True:
            de.wait(progress=progress)
            print("rich" in sys.modules)
    """)
    assert result.stdout == "False\nTrue\n"
