"""What the engine shows of its work: progress bars and traces."""

import contextlib
import io
import re
import time

import numpy as np

import depengine as de
from tests import traces
from tests.engine.values.programs import scaled
from tests.support import TIMEOUT, nothing


class Screen(io.StringIO):
    is_terminal = False

    def isatty(self):
        return self.is_terminal


SCREEN = (
    Screen()
)  # There is only one, because the engine keeps every terminal that it has drawn on.


@de.task
def scale(x: de.InOut, n, seconds):
    time.sleep(seconds)
    scaled(x, n)


def progress(engine, rng, ledger):
    """This replaces `sys.stderr`, so only one thread at a time may run it."""
    x, expected, count = np.arange(6), np.arange(6), rng.randrange(1, 30)
    last_seconds = rng.choice([0] * 4 + [0.15])  # That is long enough for the bar to be redrawn.
    for n in range(count):
        scale(x, n, last_seconds if n == count - 1 else 0)
        scaled(expected, n)
    SCREEN.seek(0)
    SCREEN.truncate()
    SCREEN.is_terminal = rng.random() < 0.5
    with contextlib.redirect_stderr(SCREEN):
        de.wait(x, timeout=TIMEOUT, progress=True)
    assert (x == expected).all()
    states = re.findall(r"(\d+)/(\d+) ops", SCREEN.getvalue())
    done, totals = [int(state[0]) for state in states], {int(state[1]) for state in states}
    assert done and done == sorted(done) and totals == {done[-1]} and done[-1] <= count, states
    ledger.count("progress bars")
    ledger.count("progress bars redrawn", len(states) > 2)


@contextlib.contextmanager
def checked_trace(engine, file, rng, ledger):
    """Trace the block. The file must also show the edges of a known program that follows it."""
    variables = [engine.new_var() for _ in range(4)]
    uses = [(rng.choice(variables), rng.random() < 0.4) for _ in range(30)]
    with engine.trace(file):
        yield
        for var, writes in uses:
            engine.push(nothing, name="traced", **{"writes" if writes else "reads": var})
    ops = traces.events(file, cat="op")
    assert not [op for op in ops if op["args"]["state"] == "unfinished"]
    known = sorted((op for op in ops if op["name"] == "traced"), key=lambda op: op["args"]["id"])
    assert len(known) == len(uses)
    writer, readers = {var: [] for var in variables}, {var: [] for var in variables}
    for op, (var, writes) in zip(known, uses, strict=True):
        number, recorded = op["args"]["id"], {edge[0] for edge in op["args"]["after"]}
        needed = set((writes and readers[var]) or writer[var])
        assert needed <= recorded <= needed.union(writer[var]), op
        writer[var], readers[var] = (
            ([number], []) if writes else (writer[var], [*readers[var], number])
        )
    ledger.count("traces")
    ledger.count("traced ops", len(ops))
