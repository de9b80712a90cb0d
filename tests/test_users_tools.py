"""The library as IPython and mypy see it."""

import sys

from tests.support import run, run_script


def test_a_mistake_a_fix_and_a_rerun_in_ipython(tmp_path):
    result = run_script(
        r"""
        os.environ["IPYTHONDIR"] = os.getcwd()
        from IPython import InteractiveShell

        shell = InteractiveShell.instance()
        define = "@de.task\ndef step(x{}):\n    x += 1"
        work = "a = np.zeros((50, 4))\nfor row in [*a, *a]:\n    step(row)\nde.wait(a)"
        cells = ["import numpy as np, depengine as de", define.format(""), work]
        cells += [define.format(": de.InOut"), work, "de.wait(); assert a.sum() == 400"]
        errors = [shell.run_cell(cell).error_in_exec for cell in cells]
        print(*[type(error).__name__ for error in errors])
        """,
        cwd=tmp_path,
    )
    assert "mark what it changes as de.InOut" in result.stdout
    assert result.stdout.split()[-6:] == [*["NoneType"] * 2, "ValueError", *["NoneType"] * 3]
    assert "never reported" not in result.stderr


USERS_FILE = """
from typing import assert_type

import numpy as np
from numpy.typing import NDArray

import depengine as de


@de.task
def update(a: de.In, b: NDArray[np.float64], c: de.InOut[NDArray[np.float64]], d: de.Out) -> float:
    assert_type(c, NDArray[np.float64])
    return float(c.sum())


class Model:
    @de.task
    def step(self, x: de.InOut) -> int:
        return 1


async def fetch(op_ctx: de.OpContext) -> bytes:
    return b""


x = np.zeros(3)
assert_type(update(x, x, x, x).result(), float)
assert_type(update.options(priority=1)(x, x, x, Model().step(x)), de.Op[float])
with de.Engine() as engine:
    assert_type(engine.push(lambda op_ctx: "text", reads=x).result(), str)
    de.task(np.matmul, overwrites=["out"])(x, x, out=x)
    assert_type(engine.push(fetch), de.Op[bytes])
    de.wait(x)
"""


def test_mypy_accepts_marked_tasks(tmp_path):
    (tmp_path / "user.py").write_text(USERS_FILE)
    result = run(
        [sys.executable, "-m", "mypy", "--strict", "--follow-imports=silent", "user.py"],
        cwd=tmp_path,
    )
    assert "Success" in result.stdout
