"""Each script has one race, which must be found at the line marked ``# here``."""

import re

import pytest

from depengine.tools.verify import command
from depengine.tools.verify.running import Runner
from tests.support import TIMEOUT
from tests.tools.verify.scripts import line_of, write

GRAPH = """
    with engine.capture() as graph:
        add(b, a)  # here
    graph{}.launch(times=2)  # culprit
    a[0] = 1
    de.wait()
"""
GLOBAL = """
    state = [0]
    @de.task
    def change(x: de.InOut):
        state[0] = 1
    @de.task
    def use(x: de.InOut):
        x += state[0]
"""
MODEL = """
    class Model:
        def __init__(self):
            self.u, self.w, self.dt = np.zeros(4), np.zeros(4), 1.0
        @de.task
        def reset(self):
            self.u[:] = 0
        @de.task(reads=["self.dt"], writes=["self.u"])
        def step(self):
            self.u += self.dt + self.w
        @de.task(writes=["self.w"])
        def warm(self):
            self.w += 1
    model = Model()
"""

RACES = {
    "element": ("fill(a, 1)\nadd(b, a[0])  # here", "other inputs: argument 'value'"),
    "fancy index": ("fill(a, 1)\ntotal(a[[0, 2]])  # here", "other inputs: argument 'x'"),
    "host write": ("total(a)  # here\na[0] = 1", "wrote to it before the op had started"),
    "host write to a replayed graph": (GRAPH.format(""), "argument 'value'"),
    "host write to a compiled graph": (GRAPH.format(".compile()"), "argument 'value'"),
    "host write to a native step": (
        """
        import numba
        @numba.njit
        def copy(source, target: de.Out):
            target[0] = source[0]
        with engine.capture() as graph:
            de.task(copy)(a, b)  # here
        graph.compile().launch()  # culprit
        a[0] = 1
        """,
        "argument 'source'",
    ),
    "global that the host changes": (
        "rate = 1\nde.task(lambda: rate)()  # here\nrate = 2",
        "other outputs from the same inputs: its result",
    ),
    "global of two ops": (GLOBAL + "    change(a)\n    use(b)  # here", "such as a global"),
    "global read before a later op": (
        GLOBAL + "    use(b)  # here\n    change(a)\n    de.wait(b)",
        "'x' differs at its end",
    ),
    "global behind a long chain": (
        GLOBAL
        + """
    for _ in range(1500):
        add(b, 1)
    change(a)
    use(b)  # here
    """,
        "such as a global",
    ),
    "global of two compiled steps": (
        GLOBAL
        + """
    with engine.capture() as graph:
        change(a)
        use(b)  # here
    graph.compile().launch()
    """,
        "such as a global",
    ),
    "wait for the wrong arrays": (
        """
        rows = np.zeros((1000, 2))
        for row in rows:
            fill(row, 1)
        de.wait(rows[:500], rows[501:])
        total(rows[500, 0])  # here
        """,
        "other inputs",
    ),
    "attribute": (
        "cfg = Box(lr=1)\nde.task(lambda cfg: cfg.lr)(cfg)  # here\ncfg.lr = 2",
        "the host changed 'cfg.lr'",
    ),
    "attribute behind a writer": (
        MODEL + "    model.reset()\n    model.step()  # here\n    model.dt = 2.0",
        "the host changed 'self.dt'",
    ),
    "undeclared field": (MODEL + "    model.warm()\n    model.step()  # here", "'self.w'"),
    "missing mark without protection": (
        """
        de.task(lambda x: x.fill(1), protect=False)(a)  # culprit
        total(a[1:])  # here
        """,
        "a missing mark",
    ),
    "missing mark on an object": (
        """
        box = Box(a=a)
        de.task(lambda box: np.copyto(box.a, box.a + 1))(box)  # here
        de.task(lambda box: np.copyto(box.a, box.a * 2 + 1))(box)
        """,
        "changed 'box.a' without declaring",
    ),
    "missing mark on a number": (
        """
        @de.task
        def shift(box, digit):
            box.n = box.n * 10 + digit
        box = Box(n=0)
        shift(box, 1)  # here
        shift(box, 2)
        """,
        "changed 'box.n' without declaring",
    ),
    "missing mark that makes an op fail": (
        """
        de.task(lambda x: x.fill(1), protect=False)(a)  # culprit
        de.task(lambda: 1 // int(a[0]))()  # here
        de.wait()
        """,
        "raised ZeroDivisionError in only one",
    ),
    "missing variable": (
        """
        engine.push(lambda op_ctx, x: x.fill(1), a, writes=engine.new_var())
        engine.push(lambda op_ctx, x: x.sum(), a)  # here
        """,
        "argument 'args[0]'",
    ),
    "branch": ("fill(a, 1)\nif a[0]:\n    total(b)  # here", "was not pushed in the other"),
    "branch that adds an op": (
        "fill(a, 1)\nif not a[0]:\n    total(b)  # here",
        "not in the serial",
    ),
    "print": ("fill(a, 1)\nprint(f'sum {a.sum()}')  # here", "the host read 'a'"),
    "print of a field": (
        MODEL + "    model.step()\n    print(model.u[0])  # here",
        "the host read 'model.u'",
    ),
    "under trio": (
        """
        import trio
        @de.task
        async def copy(x: de.Out, value):
            x[...] = value
        async def main():
            fill(a, 1)
            await copy(b, a[0])  # here
        trio.run(main)
        """,
        "argument 'value'",
    ),
    "inside an op": (
        """
        def parent(op_ctx):
            fill(a, 1)
            add(b, rate)  # here
        rate = 1
        engine.push(parent)
        rate = 2
        """,
        "argument 'value'",
    ),
    "a printed global array": (
        """
        @de.task
        def step(k):
            a[:] = 2 * a + k
        for k in range(3):
            step(k)  # here
        de.wait()
        print(a)
        """,
        "'a' is a global",
    ),
    "a host write to a data frame": (
        """
        import pandas
        frame = pandas.DataFrame({"x": [1.0, 2.0]})
        de.task(lambda frame: frame["x"].sum())(frame)  # here
        frame.loc[0, "x"] = 5
        """,
        "argument 'frame'",
    ),
    "own mode and check": (
        """
        with de.Engine(mode="serial", seed=3, check=True):
            total(a)  # here
            a[0] = 1
        """,
        "other inputs",
    ),
}


@pytest.mark.parametrize("name", RACES)
def test_a_race_is_found_without_luck(name, tmp_path, monkeypatch, capsys):
    source, expected = RACES[name]
    for library in re.findall("numba|pandas", source):
        pytest.importorskip(library)
    monkeypatch.setattr(command, "_CONFIRMATIONS", 0)  # They would only take time.
    monkeypatch.setenv("DEPENGINE_MODE", "serial")
    script = [str(path := write(tmp_path, source))]
    fixed_orders = [1, 2, 3]
    assert (
        command.Verification(Runner(script, tmp_path, TIMEOUT), script, fixed_orders).judge() == 1
    )
    output = capsys.readouterr().out
    assert re.search(rf"at {re.escape(line_of(path, 'here'))}\b", output.splitlines()[0])
    assert expected in output
    if "# culprit" in source:
        assert line_of(path, "culprit") in output
