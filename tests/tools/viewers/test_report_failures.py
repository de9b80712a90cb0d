"""How the report shows failures, and what they caused to be skipped."""

import threading

import pytest

import depengine as de
from depengine.tools.trace.causes import holding_edges, skip_causes
from depengine.tools.trace.reading import read_trace
from tests.tools.made_up import Run
from tests.tools.viewers import pages


def nothing(op_ctx):
    pass


def fail(op_ctx):
    raise ValueError("row 17 is short")


@pytest.fixture
def failing(file):
    """A real run, in which no op starts before all are pushed."""
    pushed = threading.Event()
    with pytest.raises(ValueError, match="row 17"), de.Engine(2) as engine, engine.trace(file):
        gate, a, b, c, d, e, f = (engine.new_var(name) for name in ["gate", *"abcdef"])

        def push(name, fn=nothing, reads=(), writes=(), **options):
            return engine.push(fn, reads=[gate, *reads], writes=writes, name=name, **options)

        engine.push(lambda op_ctx: pushed.wait(60), writes=[gate], name="open")
        push("parse", fail, reads=[e], writes=[a])
        push("train", reads=[a], writes=[b])
        push("save", reads=[b])
        push("log", writes=[c]).cancel()
        push("send", reads=[c])
        push("check", fail, writes=[d, f])
        push("merge", reads=[b, d], writes=[e])  # It follows `parse` as a reader of e too.
        push("clean up", reads=[f], no_skip=True)
        push("refill", writes=[f])
        pushed.set()
    return file


def test_each_skip_is_traced_to_its_causes(failing):
    assert skip_causes(read_trace(failing)) == {2: (1,), 3: (1,), 5: (4,), 7: (1, 6), 9: (6,)}


def test_a_failed_reader_is_no_cause(file):
    run = Run()
    run.op("reader", 10, reads="a", state="failed")
    run.op("writer", 10, writes="b", state="failed")
    run.op("skipped", 0, reads="b", writes="a", state="skipped", ran=False)
    assert skip_causes(read_trace(run.save(file))) == {2: (1,)}


def test_a_cancelled_op_holds_its_successor_until_its_own_predecessor_ends(file):
    run = Run()
    run.op("quick", 10, writes="b")
    run.op("slow", 100, writes="a")
    run.op("cancelled", 0, writes="a", state="cancelled", ran=False)
    run.op("clean up", 10, reads="ab")
    trace = read_trace(run.save(file))
    trace.ops.start[2] = 5
    assert trace.edges.source[holding_edges(trace)[3]] == 2 and holding_edges(trace)[0] == -1


def test_failures_come_first(report, failing):
    page = report(failing)
    assert page.locator("section:visible h2").first.inner_text() == "2 ops failed"
    line = page.locator("#failures li").first.inner_text()
    assert line.startswith("parse") and "pushed at test_report_failures.py:" in line
    assert "ValueError: row 17 is short" in line and "3 ops skipped" in line
    page.click("#failures button:has-text('3 ops skipped')")
    assert page.evaluate("timeline.matches.map(op => op.index).sort()") == [2, 3, 7]


def test_a_failed_op_lists_its_skips_and_a_skipped_op_names_its_cause(report, failing):
    page = report(failing)
    page.click("#failures button:text('parse')")
    skipped = page.locator("#details h3:text('Caused 3 ops to be skipped') + ul button")
    assert skipped.all_inner_texts() == ["train", "save", "merge"]
    skipped.last.click()
    causes = page.locator("#details h3:text('Skipped because of') + ul")
    assert causes.locator("button").all_inner_texts() == ["parse", "check"]
    assert "row 17 is short" in causes.inner_text()
    page.fill("#search", "send")
    page.keyboard.press("Enter")
    assert causes.inner_text().startswith("log") and causes.inner_text().endswith("cancelled")


def test_a_skip_whose_cause_came_before_the_trace(report, file):
    run = Run()
    run.op("late", 0, state="skipped", ran=False)
    page = report(run.save(file))
    page.keyboard.press("ArrowRight")
    assert "a failure that is not in this trace" in page.inner_text("#details")


def test_ops_that_never_ran_are_not_on_the_critical_path(report, file):
    run = Run()
    run.op("parse", 100, writes="a", state="failed")
    run.op("train", 0, writes="a", state="skipped", ran=False)
    run.op("clean up", 100, reads="a")
    page = report(run.save(file))
    for name, is_critical in [("parse", True), ("train", False), ("clean up", True)]:
        page.fill("#search", name)
        page.keyboard.press("Enter")
        assert ("critical path" in page.inner_text("#details h2")) == is_critical


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_a_short_failure_is_marked_at_any_zoom_above_the_critical_path(report, file, scheme):
    run = Run()
    for number in range(5001):
        state = {"state": "failed", "error": "failed with KeyError"} if number == 2500 else {}
        run.op("step", 1 if state else 1000, writes="a", **state)
    page = report(run.save(file))
    page.emulate_media(color_scheme=scheme)
    page.fill("#search", "something else")
    for _ in range(8):
        page.evaluate("timeline.zoom(4)")
        marker = {"x": page.evaluate("timeline.xOf(ops[2500].end)"), "y": 22}
        colours = {pages.colour_of_op(page, 2500, down) for down in (0.2, 0.9)}
        assert colours | {pages.colour_at(page, marker)} == {pages.theme(page, "failed")}
    page.click("#zoom-all")
    assert "KeyError" in pages.click_op(page, 2500) and "critical" in page.inner_text("#details h2")
