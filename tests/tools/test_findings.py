"""Each finding has a run that should raise it, and one like it that should not."""

import io

import pytest
from rich.console import Console

from depengine.tools.trace.analysis import Analysis
from depengine.tools.trace.findings import find
from depengine.tools.trace.reading import read_trace
from depengine.tools.trace.summary import print_summary
from tests.tools.made_up import Run, summary_of


@pytest.fixture
def said(file):
    def said(run, kind):
        findings = summary_of(run.save(file))["findings"]
        return " ".join(finding["text"] for finding in findings if finding["kind"] == kind)

    return said


def repeat(count, *args, run=None, **kwargs):
    run = run or Run()
    for _ in range(count):
        run.op(*args, **kwargs)
    return run


def test_parallelism(said):
    assert "more than 8.0 times" in said(repeat(8, "free", 1000), "parallelism")
    assert not said(Run(), "parallelism")


def test_a_variable_that_holds_the_critical_path(said):
    text = said(repeat(10, "add", 1000, writes="t"), "critical_variable")
    assert "'t' holds 90% of the critical path, by write-after-write" in text
    assert "pushed at add.py:1" in text
    assert not said(repeat(10, "add", 1000, reads="t"), "critical_variable")


def pipeline(buffers, feedback=""):
    run = Run()
    for buffer in buffers:
        run.op("load", 1000, reads=feedback, writes=buffer + "f")
        run.op("train", 1000, reads=buffer, writes="w")
    return run


def test_a_second_buffer(said, file):
    text = said(pipeline("a" * 10), "second_buffer")
    assert "'load' (pushed at load.py:1) waits to write 'a'" in text and "take 9 ms off" in text
    assert summary_of(pipeline("ab" * 5).save(file))["critical_path_us"] == 20_000 - 9_000
    assert not said(pipeline("ab" * 5), "second_buffer")


def test_no_second_buffer_where_the_data_flows_back_too(said):
    assert not said(pipeline("a" * 10, feedback="w"), "second_buffer")


def test_waits(said):
    run = Run()
    for _ in range(5):
        run.op("step", 1000)
        run.wait()
    assert "waits hold 80%" in said(run, "waits")
    clean = repeat(5, "step", 1000)
    clean.wait()
    assert not said(clean, "waits")


def test_small_ops(said):
    assert "500 of them are 'tiny'" in said(repeat(500, "tiny", 2), "small_ops")
    assert not said(repeat(500, "large", 200), "small_ops")
    assert not said(repeat(500, "tiny", 2, run=repeat(1, "huge", 10**6)), "small_ops")


def test_time_off_the_cpu(said):
    assert "'read' (pushed at read.py:1) spent 90%" in said(
        repeat(5, "read", 1000, cpu=100), "off_cpu"
    )
    assert not said(repeat(5, "compute", 1000, cpu=950), "off_cpu")


@pytest.mark.parametrize(("gap", "is_slow"), [(2000, True), (10, False)])
def test_a_slow_pusher(said, gap, is_slow):
    run = Run()
    for _ in range(20):
        run.think(gap)
        run.op("fed", 1000)
    assert ("before it pushes 'fed'" in said(run, "slow_pusher")) == is_slow


def test_too_many_threads(said):
    crowded = repeat(4, "dot", 1000, cpu=600, run=Run(4, 8))
    assert "Engine(blas_threads=2)" in said(crowded, "oversubscribed")
    assert not said(repeat(4, "dot", 1000, cpu=600, run=Run(4, 2)), "oversubscribed")
    assert "workers=8" in said(repeat(4, "dot", 1000, run=Run(9, 1)), "oversubscribed")


@pytest.mark.parametrize("cpu", [980, 30, None], ids=["computes", "sleeps", "unknown"])
def test_the_default_threads_are_not_too_many_for_ops_that_lack_no_core(said, cpu):
    assert not said(repeat(4, "work", 1000, cpu=cpu, run=Run(8, 8)), "oversubscribed")


def test_a_variable_with_two_hazards_has_one_finding(file):
    findings = summary_of(pipeline("a" * 10).save(file))["findings"]
    assert [finding["kind"] for finding in findings if "'a'" in finding["text"]] == [
        "second_buffer"
    ]
    run = Run()
    for step in range(5):
        run.op("add", 1000, writes="t")
        run.op("add", 1000, writes="t")
        run.op("scale", 1000, after=[[3 * step + 1, "RAW", "t", ord("t")]], writes="t")
    (text,) = [
        one["text"] for one in summary_of(run.save(file))["findings"] if "'t'" in one["text"]
    ]
    assert "'t' holds 93% of the critical path, by write-after-write and read-after-write" in text


def test_a_launch_gets_no_remedy_that_is_meant_for_a_task(file):
    run = Run()
    for _ in range(20):
        run.think(2000)
        run.op("launch", 1000)
    first = summary_of(run.save(file))["findings"][0]
    assert (first["kind"], first["remedy"]) == ("slow_pusher", None)


@pytest.mark.parametrize(("length", "is_found"), [(1e6, True), (2.5e5, False)])
def test_time_outside_the_ops(said, length, is_found):
    run = repeat(2, "work", 1e5)
    run.header["length"] = length
    assert ("800 ms of the" in said(run, "outside")) is is_found is bool(said(run, "outside"))


def test_time_that_the_trace_does_not_explain(said):
    assert "100 ms of 400 ms" in said(repeat(4, "free", 1e5, run=Run(4)), "unexplained")
    assert not said(repeat(4, "free", 1e5, run=Run(1)), "unexplained")


def kinds(run, file):
    return [finding["kind"] for finding in summary_of(run.save(file))["findings"]]


def test_busy_workers_need_more_cores_whatever_holds_the_critical_path(said, file):
    run = Run(2)
    for step in range(40):
        run.op("add", 1000, writes="abcdefgh"[step % 8], start=step // 2 * 1000, track=2 + step % 2)
    assert kinds(run, file) == ["parallelism"]
    assert "more cores would help: 4 workers would take about 10 ms" in said(run, "parallelism")


def test_more_workers_than_cores_are_advised_only_for_another_machine(file):
    first = summary_of(repeat(8, "free", 1000, run=Run(1, cpus=1)).save(file))["findings"][0]
    assert first["remedy"] == "engine = de.Engine(workers=2)  # on a machine with 2 cores"


def test_the_gil_is_not_said_to_lower_a_limit_that_it_leaves_as_it_is(said):
    assert "lowers that to 1.0" in said(repeat(10, "add", 1000, gil=1000), "parallelism")
    chain = repeat(10, "add", 1000, writes="t", gil=1000)
    assert "GIL" not in said(repeat(1, "other", 100, gil=100, run=chain), "parallelism")


def test_the_greatest_limit_comes_first(file):
    chain = repeat(10, "add", 1000, writes="t", gil=1000, run=Run(1))
    assert kinds(chain, file) == ["critical_variable", "parallelism", "gil"]
    assert kinds(repeat(10, "add", 1000, gil=1000, run=Run(1)), file) == ["gil", "parallelism"]
    assert kinds(repeat(10, "add", 1000, gil=10, run=Run(1)), file) == ["parallelism"]


def test_the_functions_that_hold_the_gil_are_named(file):
    run = repeat(8, "gemm", 1000, gil=950, run=repeat(2, "sine", 1000, gil=5, run=Run(1)))
    first = find(Analysis(read_trace(run.save(file))))[0]
    assert (first.kind, first.names, first.ops) == ("gil", ["gemm"], list(range(2, 10)))
    assert "'gemm' (pushed at gemm.py:1) for 95% of its time" in first.text
    assert list(summary_of(file)["findings"][0]) == ["kind", "text", "remedy", "names"]


def test_a_slow_first_call_causes_no_other_finding(said, file):
    run = Run(2)
    run.op("jit", 5e5, gil=5e5, writes="a")
    run.op(
        "jit", 5e5, start=10, track=3, cpu=100, gil=100, writes="b"
    )  # It waits for the compiler.
    for step in range(20):
        run.op("jit", 1000, gil=5, writes="ab"[step % 2])
    assert kinds(run, file) == ["first_call", "parallelism"]
    assert "took 500 ms, and later ones typically 1 ms" in said(run, "first_call")
    assert not said(repeat(5, "even", 5e5), "first_call")
    assert not said(repeat(5, "late", 5e5, run=repeat(5, "late", 1000)), "first_call")


def test_the_slices_of_an_array_count_together(said):
    run = Run()
    run.op("fill", 1000)
    for op in range(20):
        run.op("fill", 1000, after=[[op, "RAW", f"fill(row)[{op}, :]", op]])
    assert "'fill(row)[0, :]' and like slices hold 95%" in said(run, "critical_variable")


def test_the_terminal_shows_failures_first_and_remedies_as_code(file):
    run = repeat(10, "add", 1000, run=Run(1))
    error = "failed with OSError: no\x1b file"
    repeat(2, "[red]load", 10, state="failed", error=error, run=run)
    console = Console(file=io.StringIO())
    print_summary(summary_of(run.save(file)), console)
    lines = console.file.getvalue().splitlines()
    assert (
        lines[0] == r"'[red]load' (pushed at [red]load.py:1) failed 2 times: OSError: no\x1b file"
    )
    assert "    engine = de.Engine(workers=2)" in lines
