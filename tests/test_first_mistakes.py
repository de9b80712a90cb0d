"""What a new user is likely to get wrong gives a message that says what to do."""

import pytest

from tests.support import run_script

PRELUDE = """
import asyncio, numpy as np
engine, a = de.Engine(), np.zeros(3)
work = lambda op_ctx: 1
total = de.task(np.sum)
async def naps(op_ctx): await asyncio.sleep(1)
"""

MISTAKES = {
    "engine.push(lambda: 1).result()": "give it a first parameter op_ctx",
    "engine.push(abs, -1).result()": "give it a first parameter op_ctx",
    "engine.push(lambda i=1: i * 2).result()": "give it a first parameter op_ctx",
    "engine.push(naps).result()": "async ops run on trio",
    "de.wait(total)": "pass the Op that calling it returns",
    "de.Task(work)": "de.task(fn)",
    "from depengine import operators; operators.Tensor([1])": "ops.tensor(data)",
    "engine.push(work(None))": "write push(f, x), not push(f(x))",
    "engine.push(total, a)": "just call it",
    "engine.push(work, writes=[[1, 2]])": "a list is not a target; use an array, a Var from",
    "engine.push(work, reads='weights')": "a Var from engine.new_var()",
    "engine.push(work, ctx='gpu0')": "write 'cpu', 'cpu_pinned', 'gpu', 'gpu:1' or 'gpu(1)'",
    "engine.push_async(work).result()": "use push for a function that finishes by returning",
    "engine.close(); engine.push(work)": "push before its `with` block ends",
    "de.Var('x')": "engine.new_var(name)",
    "de.task(lambda x: x.fill(1))(a); de.wait(a)": "mark what it changes as de.InOut",
    "de.task(lambda x: 0, writes='x')(a[0])": "pass a[i:i + 1]",
    "de.task(work, writes=None)": "writes must be a parameter's name or position, or a list",
    "de.task(work, reads=1.5)": "reads must be a parameter's name or position, or a list",
    "total(a) + 1": "call result()",
    "low, high = total(a)": "call result()",
    "f'{total(a):.2f}'": "call result()",
    "a + total(a)": "call result()",
    "os.environ['DEPENGINE_WORKERS'] = 'four'; de.Engine()": "a whole number from 1 up",
    "os.environ['DEPENGINE_MODE'] = 'naive'; de.Engine()": "'threaded', 'serial' or 'shuffle'",
    "from depengine import operators; operators.relu(a)": "wrap it with ops.tensor",
}


@pytest.mark.parametrize("mistake", MISTAKES)
def test_the_error_gives_the_remedy(mistake):
    assert MISTAKES[mistake] in run_script(PRELUDE + mistake, status=1).stderr


def test_a_forgotten_wait_still_shows_the_failure():
    stderr = run_script(PRELUDE + "total(a, 5)").stderr
    assert "AxisError" in stderr and "end it with de.wait()" in stderr
