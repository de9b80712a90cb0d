"""Each program is run, changed as its finding says, and run again.

The ops, their dependencies and the waits are real. Their times are replaced by chosen ones, so
that the findings do not depend on how busy the machine is.
"""

import re
import textwrap
from collections import Counter

import numpy as np
import pytest

import depengine as de
from depengine.engine.runtime import gil_sampler
from tests.tools.made_up import Run, summary_of
from tests.traces import load

LONG, SHORT = 10_000, 30


def retimed(file, length_of, gap=0, holds_gil=False):
    """`length_of` gets an op's name, and how many ops with that name came before it."""
    trace, seen = load(file), Counter()
    (facts,) = trace["otherData"]["engines"]
    run = Run(facts["workers"], facts["blas_threads"], cpus=4)
    run.header["written"] = trace["otherData"]["written"]
    events = [event for event in trace["traceEvents"] if event.get("cat") in ("op", "wait")]
    events.sort(key=lambda event: event["args"].get("push", event["ts"]))
    for event in events:
        name, args = event["name"], event["args"]
        if event["cat"] == "wait":
            run.wait()
            continue
        length = length_of(name, seen[name])
        seen[name] += 1
        kept = {key: args[key] for key in ("after", "lane", "parent") if key in args}
        kept["cpu"] = None if "cpu" not in args else 0 if name == "fetch" else length
        if holds_gil:
            kept["gil"] = length
        elif "gil" in args and name == "count":
            kept["gil"] = length * args["gil"] / event["dur"]
        run.think(gap)
        run.op(name, length, **kept)
    return run.save(file)


class Case:
    def __init__(self, file):
        self.file = file

    def run(self, source, length_of=None, engine="engine = de.Engine(2, blas_threads=1)", **times):
        """The source sets up, and then defines `main`, which is traced and returns the result."""
        scope = {"de": de, "np": np}
        exec(engine, scope)
        with scope["engine"] as made, made.activate():
            exec(source, scope)
            with made.trace(self.file):
                result = scope["main"]()
        length_of = length_of or (lambda name, call: LONG)
        self.findings = summary_of(retimed(self.file, length_of, **times))["findings"]
        return result

    def found(self, kind):
        return [finding for finding in self.findings if finding["kind"] == kind]

    def check(self, kind, source, change, length_of=None, **options):
        """`change` gets the source and the remedy, and returns the new source."""
        source = textwrap.dedent(source)
        before = self.run(source, length_of, **options)
        assert self.findings[0]["kind"] == kind
        changed = change(source, self.findings[0]["remedy"])
        np.testing.assert_array_equal(self.run(changed, length_of, **options), before)
        assert not self.found(kind)


@pytest.fixture
def case(file):
    return Case(file)


def replace(source, old, new):
    """Replace whole lines, and keep their indentation."""
    indent = re.search(rf"^( *){re.escape(old.splitlines()[0])}", source, re.MULTILINE)[1]
    old, new = textwrap.indent(old, indent), textwrap.indent(new, indent)
    assert old in source
    return source.replace(old, new)


def long_only(*names):
    return lambda name, call: LONG if name in names else SHORT


def test_a_sum_for_an_accumulator(case):
    source = """
        @de.task
        def gram(block, g: de.InOut):
            g += block.T @ block

        def main():
            g = np.zeros((3, 3))
            for block in np.random.default_rng(0).random((16, 5, 3)):
                gram(block, g)
            de.wait(g)
            return g
    """

    def change(source, remedy):
        old = "@de.task\ndef gram(block, g: de.InOut):"
        return replace(source, old, remedy.replace("...", "block"))

    before = case.run(source := textwrap.dedent(source))
    assert case.findings[0]["kind"] == "critical_variable"
    changed = change(source, case.findings[0]["remedy"])
    for workers in (1, 2):
        engine = f"engine = de.Engine({workers}, blas_threads=1)"
        np.testing.assert_array_equal(case.run(changed, long_only("gram (part)"), engine), before)
        assert [finding["kind"] for finding in case.findings if finding["remedy"]] in (
            [],
            ["parallelism"],
        )
        assert summary_of(case.file)["predicted_wall_us"]["16"] < 1.1 * LONG

    # Where adding the private arrays takes the time, there is nothing more to mark.
    case.run(changed, long_only("gram"))
    (finding,) = case.found("critical_variable")
    assert finding["remedy"] is None and "smaller view" in finding["text"]


def test_field_marks_for_self(case):
    source = """
        class Waves:
            def __init__(self):
                self.h, self.u, self.v = np.ones(4), np.zeros(4), np.zeros(4)

            @de.task
            def step_u(self):
                self.u -= self.h

            @de.task
            def step_v(self):
                self.v += self.h

        def main():
            waves = Waves()
            for _ in range(8):
                waves.step_u()
                waves.step_v()
            de.wait(waves)
            return waves.u, waves.v
    """

    def change(source, remedy):
        marks = remedy.splitlines()[0].replace("field_read", "h")
        for field in "uv":
            method = f"def step_{field}(self):"
            new = marks.replace("field_written", field)
            source = replace(source, f"@de.task\n{method}", f"{new}\n{method}")
        return source

    case.check("critical_variable", source, change)


def test_a_mark_for_a_method_that_only_reads_self(case):
    source = """
        class Model:
            weights = 3

            @de.task
            def predict(self, x):
                return self.weights * x

        def main():
            model = Model()
            return [op.result() for op in [model.predict(x) for x in range(8)]]
    """

    def change(source, remedy):
        return replace(source, "@de.task\ndef predict(self, x):", remedy.replace("...", "x"))

    case.check("critical_variable", source, change)


def test_a_wrapper_for_a_function_written_in_c(case):
    source = """
        call_abs = de.task(abs)

        def main():
            return [op.result() for op in [call_abs(-x) for x in range(8)]]
    """
    change = lambda source, remedy: replace(source, "call_abs = de.task(abs)", remedy)  # noqa: E731
    case.check("critical_variable", source, change)


@pytest.mark.parametrize(
    ("task", "advice"),
    [
        ("de.task(np.random.default_rng(0).standard_normal)", "rng.spawn"),
        ("de.task([].append)", "several objects"),
    ],
)
def test_no_marks_for_a_method_that_cannot_be_edited(case, task, advice):
    case.run(f"task = {task}\ndef main(): [task(1) for _ in range(8)]")
    (finding,) = case.found("critical_variable")
    assert finding["remedy"] is None and advice in finding["text"]


def test_an_array_for_each_call_that_overwrites_it(case):
    source = """
        @de.task
        def fill(x, out: de.Out):
            out[:] = x

        def main():
            out, kept = np.zeros(4), []
            for x in range(8):
                pass
                fill(x, out)
                kept.append(out)
            de.wait(kept)
            return out
    """
    case.check("critical_variable", source, lambda source, remedy: replace(source, "pass", remedy))


@pytest.mark.parametrize(("empty", "add"), [("[]", "append"), ("set()", "add")])
def test_returned_parts_for_an_accumulator_that_is_no_array(case, empty, add):
    source = f"""
        @de.task
        def square(item, found: de.InOut): found.{add}(item * item)

        def combine(parts, found):
            for part in parts:
                found.{add}(part)

        def main():
            items, found = range(8), {empty}
            for item in items: square(item, found)
            de.wait(found)
            return sorted(found)
    """

    def change(source, remedy):
        old = f"def square(item, found: de.InOut): found.{add}(item * item)"
        source = replace(source, old, "def square(item): return item * item")
        return replace(source, "for item in items: square(item, found)", remedy)

    case.check("critical_variable", source, change, long_only("square"))


def test_a_sum_for_a_list_of_arrays(case):
    source = """
        @de.task
        def add(x, sums: de.InOut):
            sums[0] += x

        def main():
            sums = [np.zeros(2)]
            for x in range(8):
                add(x, sums)
    """
    case.run(textwrap.dedent(source))
    assert "sums: de.Sum" in case.findings[0]["remedy"]


def test_a_read_only_table_for_objects_that_share_it(case):
    source = """
        class Walker:
            def __init__(self, table):
                self.table, self.place = table, np.zeros(4)
                pass

            @de.task
            def step(self):
                self.place += self.table

        def main():
            table = np.arange(4.0)
            walkers = [Walker(table) for _ in range(8)]
            for walker in walkers:
                walker.step()
            de.wait(walkers)
            return [walker.place for walker in walkers]
    """
    case.check("critical_variable", source, lambda source, remedy: replace(source, "pass", remedy))


def test_read_only_weights_for_a_task_that_changes_a_result(case):
    source = """
        import threading

        @de.task
        def layer(weights, x, pushed):
            pushed.wait()
            return weights * x

        @de.task
        def relu(y: de.InOut):
            np.maximum(y, 0, out=y)

        def main():
            weights, pushed = np.arange(-2.0, 2.0), threading.Event()
            pass
            results = []
            for x in range(8):
                results.append(layer(weights, x, pushed))
                relu(results[-1])
            pushed.set()
            return [y.result() for y in results]
    """
    change = lambda source, remedy: replace(source, "pass", remedy)  # noqa: E731
    case.check("critical_variable", source, change, long_only("layer"))


def test_a_copy_for_the_reader(case):
    source = """
        @de.task
        def advance(u: de.InOut):
            u += 1

        @de.task
        def save(log, u):
            return log + u.sum()

        def main():
            u, saved = np.zeros(4), []
            for step in range(10):
                advance(u)
                saved.append(save(step, u))
            return [op.result() for op in saved]
    """

    def change(source, remedy):
        copy, call = remedy.splitlines()
        assert copy == "snapshot = de.task(np.copy)(u)"
        call = call.partition("  #")[0].replace("...", "step")
        return replace(source, "saved.append(save(step, u))", f"{copy}\nsaved.append({call})")

    case.check("second_buffer", source, change, long_only("advance", "save"))


def test_a_deep_copy_for_the_reader_of_a_dict(case):
    source = """
        import copy

        @de.task
        def advance(state: de.InOut):
            state["step"] += 1

        @de.task
        def save(state):
            return state["step"]

        def main():
            state, saved = {"step": 0}, []
            for step in range(10):
                advance(state)
                saved.append(save(state))
            return [op.result() for op in saved]
    """

    def change(source, remedy):
        copy = remedy.splitlines()[0]
        return replace(source, "saved.append(save(state))", f"{copy}\nsaved.append(save(snapshot))")

    case.check("second_buffer", source, change, long_only("advance", "save"))


STATE = """
    import copy, dataclasses

    @dataclasses.dataclass
    class State:
        u: np.ndarray
        v: np.ndarray

        @de.task
        def advance(self):
            self.u += 1

    @de.task
    def advance(state: de.InOut):
        state.u += 1

    @de.task
    def advance_both(u: de.InOut, v: de.InOut):
        u += 1

    @de.task
    def save(state):
        return state.u.sum()

    def main():
        instance = state = State(np.zeros(4), np.zeros(4))
        saved = []
        for step in range(10):
            {call}
            saved.append(save(state))
        return [op.result() for op in saved]
"""


@pytest.mark.parametrize("call", ["advance(state)", "state.advance()"])
def test_a_deep_copy_for_the_reader_of_a_dataclass(case, call):
    def change(source, remedy):
        assert "Do the same" not in case.findings[0]["text"] and not case.found("critical_variable")
        copy = remedy.splitlines()[0]
        return replace(source, "saved.append(save(state))", f"{copy}\nsaved.append(save(snapshot))")

    case.check("second_buffer", STATE.format(call=call), change, long_only("advance", "save"))


def test_second_buffers_for_arrays_that_are_written_together(case):
    case.run(textwrap.dedent(STATE.format(call="advance_both(state.u, state.v)")))
    (finding,) = case.found("second_buffer")
    assert "'advance_both(u)'" in finding["text"] and "'advance_both(v)'" in finding["text"]


@pytest.mark.parametrize(
    ("function", "arguments", "is_c"),
    [
        ("math.factorial", "5", True),
        ("re.compile('a').findall", "'a'", True),
        ("blas.dgemm", "1.0, np.eye(2), np.eye(2)", True),
        ("lambda x: x", "5", False),
    ],
)
def test_numba_is_not_advised_for_a_function_written_in_c(case, function, arguments, is_c):
    source = "import math, re\n"
    if function.startswith("blas"):
        pytest.importorskip("scipy")
        source += "from scipy.linalg import blas\n"
    source += f"def main(): [de.task({function})({arguments}) for _ in range(8)]"
    case.run(source, holds_gil=True)
    (finding,) = case.found("gil")
    assert ("is written in C" in finding["text"]) is is_c is (finding["remedy"] is None)


def test_two_variables_for_two_buffers(case):
    source = """
        def main():
            buffers, seen = {}, []
            variables = [engine.new_var()]
            for step in range(10):
                variable = variables[0]
                load = lambda op_ctx, key, value: buffers.update({key: value})
                engine.push(load, id(variable), step, writes=[variable, source], name="load")
                use = lambda op_ctx, key: seen.append(buffers[key])
                engine.push(use, id(variable), reads=[variable], writes=[sink], name="use")
            engine.wait_for_all()
            return seen

        source, sink = engine.new_var(), engine.new_var()
    """

    def change(source, remedy):
        make, choose = remedy.splitlines()
        source = replace(source, "variables = [engine.new_var()]", make)
        return replace(source, "variable = variables[0]", choose)

    case.check("second_buffer", source, change)


def test_waiting_later(case):
    source = """
        @de.task
        def square(item):
            return item * item

        def main():
            items = range(8)
            results = [square(item).result() for item in items]
            return results
    """
    old = "results = [square(item).result() for item in items]"
    case.check("waits", source, lambda source, remedy: replace(source, old, remedy))


def test_a_compiled_graph_for_small_ops(case):
    source = """
        @de.task
        def bump(x: de.InOut):
            x += 1

        def main():
            rows, rounds = np.zeros((8, 2)), 50

            def one_round():
                for row in rows:
                    bump(row)

            for _ in range(rounds): one_round()
            de.wait(rows)
            return rows
    """
    old = "for _ in range(rounds): one_round()"
    change = lambda source, remedy: replace(source, old, remedy)  # noqa: E731
    case.check("small_ops", source, change, lambda name, call: 2)


def test_a_call_beforehand_for_a_slow_first_call(case):
    source = """
        calls = []

        @de.task
        def kernel(x):
            calls.append(x)
            return x + 1

        small_inputs = [0]
        pass

        def main():
            is_cold.append(not calls)
            return [op.result() for op in [kernel(x) for x in range(8)]]

        from tests.tools.test_remedies import is_cold
    """

    def length_of(name, call):
        return 100 * LONG if is_cold[-1] and not call else LONG

    change = lambda source, remedy: replace(source, "pass", remedy)  # noqa: E731
    case.check("first_call", source, change, length_of)


is_cold = []


def test_an_async_op_for_io(case):
    source = """
        import time, trio

        @de.task
        def fetch(key):
            time.sleep(0.001)
            return key

        def main():
            return [op.result() for op in [fetch(key) for key in range(8)]]
    """

    def change(source, remedy):
        source = replace(source, "@de.task\ndef fetch(key):", remedy.replace("...", "key"))
        return source.replace("time.sleep", "await trio.sleep")

    case.check("off_cpu", source, change)


def test_an_op_for_the_pushers_work(case):
    source = textwrap.dedent("""
        def prepare(item):
            return item + 1

        @de.task
        def use(x):
            return 2 * x

        def main():
            ops = []
            for item in range(8):
                op = use(prepare(item))
                ops.append(op)
            return [op.result() for op in ops]
    """)
    before = case.run(source, gap=2 * LONG)
    assert case.findings[0]["kind"] == "slow_pusher"
    changed = replace(source, "op = use(prepare(item))", f"op = {case.findings[0]['remedy']}")
    assert case.run(changed, lambda name, call: 2 * LONG if name == "prepare" else LONG) == before
    assert not case.found("slow_pusher")


INDEPENDENT = """
def main():
    return [op.result() for op in [de.task(np.negative)(x) for x in range(2)]]
"""


def test_more_workers(case):
    before = case.run(INDEPENDENT, engine="engine = de.Engine(1, blas_threads=1)")
    assert "more cores would help" in case.findings[0]["text"]
    assert case.run(INDEPENDENT, engine=case.findings[0]["remedy"]) == before
    assert "would help" not in case.found("parallelism")[0]["text"]


def test_fewer_threads(case):
    before = case.run(INDEPENDENT, engine="engine = de.Engine(8, blas_threads=1)")
    (finding,) = case.found("oversubscribed")
    assert case.run(INDEPENDENT, engine=finding["remedy"]) == before
    assert not case.found("oversubscribed")


@pytest.mark.skipif(not gil_sampler.CAN_SAMPLE, reason="the GIL is not sampled")
def test_a_function_that_releases_the_gil(case):
    pytest.importorskip("numba")
    source = """
        import numba

        @de.task
        @numba.njit
        def count(n):
            x = 1
            for _ in range(n):
                x = (x * x + 1) % 1_000_003
            return x

        count(1).result()

        def main():
            return [op.result() for op in [count(10_000_000 + n) for n in range(4)]]
    """

    def change(source, remedy):
        return replace(source, "@de.task\n@numba.njit\ndef count(n):", remedy.replace("...", "n"))

    case.check("gil", source, change, engine="engine = de.Engine(1, blas_threads=1)")
