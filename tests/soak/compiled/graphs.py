"""A random compiled graph of C kernels, with the oracle's copy of its data."""

import ctypes
import functools
import subprocess
import tempfile
from pathlib import Path

import numpy as np

import depengine as de
from tests.soak.compiled.shapes import SHAPES
from tests.support import TIMEOUT

DIGEST, RUNS, MOVES, _, DELAY = range(5)  # These are the fields of a record in steps.c.
MOST_DELAY_PER_REPEAT = 1_000_000
SALT = de.param("salt", 0)


@functools.cache
def library():
    with tempfile.TemporaryDirectory() as folder:
        source, path = Path(__file__).with_name("steps.c"), Path(folder, "steps.so")
        subprocess.run(["cc", "-O2", "-shared", "-fPIC", "-o", path, source], check=True)
        loaded = ctypes.CDLL(str(path))
    pointer, number = ctypes.c_void_p, ctypes.c_int64
    loaded.run_in_order.argtypes = [pointer, number, number, number, pointer, pointer]
    return loaded


@functools.cache
def task(overwrites, is_python):
    kernel = de.Kernel(library().overwrite if overwrites else library().update)
    function = (lambda *args: kernel(*args)) if is_python else kernel
    return de.task(function, **{"overwrites" if overwrites else "writes": [4]})


class RandomGraph:
    def __init__(self, engine, rng, size):
        shape = rng.choice(SHAPES)
        self.shape, steps = shape.__name__, list(shape(rng, size))
        self.steps, self.times = len(steps), 0
        cells = 1 + max(max(view.cells(), default=0) for step in steps for view in step)
        self._cells = np.arange(cells, dtype=np.uint64)
        self._records = np.zeros((self.steps, 8), np.uint64)
        self._expected_cells = self._cells.copy()
        self._expected_digests = np.zeros(self.steps, np.uint64)
        self._unchecked = []

        # A delay is a number of turns of an empty loop, and so takes about as many cycles.
        longest, share = rng.choice([0, 0, 0, 100, 1000, 10_000, 500_000]), rng.choice([0.03, 1])
        longest = min(longest, int(MOST_DELAY_PER_REPEAT / (share * self.steps)))
        self._records[:, DELAY] = [rng.randint(0, longest) * (rng.random() < share) for _ in steps]
        python_share = rng.choice([0] * 9 + [0.05])
        are_python = [rng.random() < python_share for _ in steps]
        self.python_steps = sum(are_python)
        # This estimates the nanoseconds of one repeat. A clock would keep a seed from repeating.
        self.cost = 30 * self.steps + 20_000 * self.python_steps
        self.cost += int(self._records[:, DELAY].sum()) // 2
        self.cost += 3 * sum(view.length for step in steps for view in step)

        table = []
        with engine.activate(), engine.capture() as graph:
            for index, views in enumerate(steps):
                overwrites, takes_salt = rng.random() < 0.3, index == 0 or rng.random() < 0.2
                table.append([*views[0], *views[1], *views[2], overwrites, takes_salt])
                # As an address, the record is hidden from the engine and orders nothing.
                record, salt = self._records[index].ctypes.data, SALT if takes_salt else index
                arrays = [self._cells[start::stride][:length] for start, stride, length in views]
                task(overwrites, are_python[index])(record, salt, *arrays)
        self._table = np.array(table, np.int64)
        self.compiled = graph.compile()

    def launch(self, times, salt):
        self._unchecked.append((self.compiled.launch(times=times, salt=salt), times, salt))

    def wait(self):
        for op, _, _ in self._unchecked:
            op.result(TIMEOUT)

    def check(self):
        self.wait()
        expected = self._expected_cells.ctypes.data, self._expected_digests.ctypes.data
        for _, times, salt in self._unchecked:
            library().run_in_order(self._table.ctypes.data, self.steps, times, salt, *expected)
            self.times += times
        self._unchecked.clear()
        where = f"in a graph of {self.steps} steps ({self.shape}), after {self.times} repeats"
        records = self._records
        assert (records[:, RUNS] == self.times).all(), f"a step ran too often or too seldom {where}"
        assert (records[:, DIGEST] == self._expected_digests).all(), f"a step misread {where}"
        assert (self._cells == self._expected_cells).all(), f"a cell is wrong {where}"

    def count_runs(self):
        return int(self._records[:, RUNS].sum())

    def count_moves(self):
        """Count the times that a step ran on another thread than in its previous repeat."""
        return int(self._records[:, MOVES].sum())
