"""What the report shows, in a real browser."""

import json

import pytest

import depengine as de
from tests.tools.made_up import Run
from tests.tools.test_reading import VERSION_1
from tests.tools.viewers import pages
from tests.tools.viewers.pages import click_op, colour_at, colour_of_op, span, theme, with_events


def test_a_click_shows_an_ops_details(report):
    page = report(VERSION_1)
    assert page.is_hidden("#details") and "second buffer" in page.inner_text("#findings")
    details = click_op(page, 1)
    assert all(text in details for text in ("学習", "train.py:10", "read-after-write on batch"))
    page.click("#details li button")
    assert page.inner_text("#details h2 .name") == "load"


def test_the_details_mark_the_predecessor_that_held_the_op_up(report, file):
    run = Run()
    run.op("early", 100, writes="a")
    run.op("late", 100, writes="b")
    run.op("both", 100, reads="ab")
    run.think(400)
    run.op("pushed afterwards", 100, reads="ab")
    page = report(run.save(file))
    click_op(page, 2)
    late, early = page.locator("#details li").all_inner_texts()
    assert late.startswith("late") and "held it up" in late
    assert early.startswith("early") and "held it up" not in early
    details = click_op(page, 3)
    assert "held it up" not in details and "all finished before its push" in details


@pytest.mark.parametrize("width", [720, 1280])
def test_the_details_stay_in_view_with_24_workers(report, file, width):
    page = report(pages.on_workers(file, 24), width)
    click_op(page, 24)
    for worker in range(24):
        assert pages.selected(page) == 24 + worker
        assert pages.is_in_window(page, "#details") and pages.is_in_window(page, "#details li")
        assert pages.is_in_window(page, "canvas")
        assert 30 < pages.place_of(page, 24 + worker)["y"] < page.evaluate("timeline.height")
        page.keyboard.press("ArrowDown")
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_the_critical_path_is_underlined(report, file):
    page = report(pages.pipeline(file))
    assert colour_of_op(page, 1, 0.9) == theme(page, "critical") != colour_of_op(page, 1)
    page.uncheck("#light input")
    assert colour_of_op(page, 1, 0.9) == colour_of_op(page, 1)


def test_idle_workers_are_shown(report, file):
    run = Run(workers=4)
    for _ in range(10):
        run.op("step", 1000, writes="a")
    page = report(run.save(file))
    assert "4 workers\n25% busy" in page.inner_text("#figures")
    assert page.locator("#tracks .hint").all_inner_texts() == ["100%", "idle", "idle", "idle"]
    assert page.inner_text("#use").count("idle") >= 3


def test_counters_are_drawn(report, file):
    points = [
        {"ph": "C", "pid": 1, "name": "loss", "ts": time, "args": {"value": value}}
        for time, value in [(0, 8), (50, 2)]
    ]
    page = report(with_events(file, span("epoch", 0, 100), *points))
    assert "loss" in page.text_content("#tracks") and "0 to 8" in page.text_content("#tracks")
    top, width = page.evaluate("[timeline.rows.at(-1).top, timeline.width]")
    high, low = ({"x": share * width, "y": top + 12} for share in (0.23, 0.73))
    under_low = {**low, "y": top + 30}
    assert colour_at(page, high) == colour_at(page, under_low) != colour_at(page, low)
    page.hover("canvas", position=low)
    assert page.inner_text("#tooltip").endswith("loss: 2")


def test_a_mark_far_outside_the_run_does_not_squeeze_it(report, file):
    mark = {"ph": "i", "pid": 1, "tid": 1, "name": "boot", "ts": 0}
    page = report(with_events(file, mark, span("work", 1_000_000, 100)))
    assert page.inner_text("#range") == "100 µs from 0 µs"
    page.click("#zoom-all")
    assert page.inner_text("#range") == "1 s from -1 s"


def test_terms_are_explained(report):
    page = report(VERSION_1)
    click_op(page, 1)
    for term, words in [("blocked", "depends on"), ("queued", "free worker"), ("lane", "threads")]:
        assert words in page.get_attribute(f"#details dt:text-is('{term}')", "title")
        assert words in page.inner_text(f"#terms dt:text-is('{term}') + dd")


def test_a_label_that_is_cut_has_a_tooltip(report, file):
    name, track = "a long name " * 40, "a long track " * 20
    naming = {"ph": "M", "pid": 1, "tid": 1, "name": "thread_name", "args": {"name": track}}
    page = report(with_events(file, naming, span(name)), 720)
    assert track.strip() in page.get_attribute("#tracks div", "title")
    page.hover("canvas", position={"x": 100, "y": 40})
    assert name in page.inner_text("#tooltip") and pages.is_in_window(page, "#tooltip")
    cut = """[...document.querySelectorAll("main *")].filter(element =>
        element.clientWidth > 1 && element.scrollWidth > element.clientWidth + 1
        && !element.closest("[title]")).map(element => element.outerHTML)"""
    assert page.evaluate(cut) == []


def test_all_names_can_be_listed(report, file):
    names = [f"name {number}" for number in range(2100)]
    page = report(with_events(file, *[span(name, 10 * n) for n, name in enumerate(names)]))
    page.click("#ops button:text('Show 2,000 more of 2,075')")
    page.click("#ops button:text('Show the other 75')")
    assert sorted(page.locator("#ops td:first-child").all_text_contents()) == sorted(names)


def test_the_table_can_be_sorted(report, file):
    page = report(with_events(file, span("long", 0, 50), span("often", 60), span("often", 80)))
    assert page.inner_text("#ops td") == "long"
    page.click("#ops th button:text('count')")
    assert page.inner_text("#ops td") == "often" and page.inner_text(":focus") == "count"


def test_an_empty_trace_says_so(report, file):
    with de.Engine(2) as engine, engine.trace(file):
        pass
    for trace in (file, with_events(file.with_name("other.json"))):
        page = report(trace)
        assert page.locator("section:visible h2").all_inner_texts() == ["This trace is empty"]
        assert page.inner_text("#figures") == ""


def test_another_programs_trace(report, file):
    labels = {"ph": "M", "pid": 2, "name": "process_labels", "args": {"labels": "GPU 0"}}
    profiler = span("PyTorch Profiler (0)", 0, 1000, pid="Spans", cat="Trace")
    call, kernel = span("launch", 0, 30, cat="cuda_runtime"), span("gemm", 40, pid=2, cat="kernel")
    page = report(with_events(file, labels, profiler, call, kernel))
    assert page.is_hidden("#predicted") and page.is_hidden("#light") and page.is_hidden("#empty")
    assert "GPU 0" in page.text_content("#tracks") and "GPU 0" in page.inner_text("#use")
    assert "kernel" in page.inner_text("#ops tr:has-text('gemm')")
    assert "cuda_runtime" in page.inner_text("#ops tr:has-text('launch')")
    assert "work\n40 µs" in page.inner_text("#figures")
    page.fill("#search", "gemm")
    page.keyboard.press("Enter")
    assert "category\nkernel" in page.inner_text("#details")


def test_names_stay_text(report, file):
    name, run = "</script><!--<img src=x onerror=alert(1)>$title", Run()
    run.op(name, 100, writes="a", state="failed", error=name, site=name)
    run.op(name, 100, writes="a")
    trace = json.loads(run.save(file).read_text())
    trace["traceEvents"] += [
        {"ph": "C", "pid": 1, "name": name, "ts": 0, "args": {"value": 1}},
        {"ph": "M", "pid": 1, "tid": 2, "name": "thread_name", "args": {"name": name}},
    ]
    file.write_text(json.dumps(trace))
    page = report(file)
    assert name in click_op(page, 1)
    assert all(name in page.text_content(part) for part in ("#ops", "#failures", "#tracks", "#use"))
    assert page.locator("img").count() == 0


def test_the_report_works_in_a_notebooks_sandboxed_frame(visit, file):
    with de.Engine(2) as engine, engine.trace(file) as trace:
        variable = engine.new_var()
        for name in ("first", "second"):
            engine.push(lambda op_ctx: None, writes=[variable], name=name)
    notebook = file.with_name("notebook.html")
    notebook.write_text(f'<meta charset="utf-8"><body>{trace._repr_html_()}', "utf-8")
    page = visit(notebook)
    frame = page.frames[1]
    frame.fill("#search", "second")
    frame.press("#search", "Enter")
    frame.click("#details li button")
    assert frame.inner_text("#details h2 .name") == "first"
    assert pages.is_in_window(frame, "#details")


def test_a_frame_of_100_000_ops_paints_no_more_than_its_pixels(report, file):
    run = Run()
    for number in range(100_000):
        run.op(f"op {number % 7}", 10, writes="abc"[number % 3])
    page = report(run.save(file))
    page.fill("#search", "op 3")
    rectangles = page.evaluate("""() => {
        let count = 0;
        timeline.canvas.getContext("2d").fillRect = () => count++;
        timeline.draw();
        delete timeline.canvas.getContext("2d").fillRect;
        return count;
    }""")
    assert 500 < rectangles < 4 * page.viewport_size["width"]
    page.evaluate("timeline.show(777_700, 200)")
    assert click_op(page, 77_779).startswith("op 2")
