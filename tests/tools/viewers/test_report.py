from contextlib import ExitStack

import pytest

from depengine.tools.command import main
from tests.tools.made_up import Run
from tests.tools.test_reading import VERSION_1
from tests.tools.viewers import needs


@pytest.fixture
def report(tmp_path):
    """Opens a trace's report, which must ask for nothing else and log nothing."""
    needs.package("playwright")
    from playwright.sync_api import sync_playwright

    path, complaints = tmp_path / "report.html", []
    with sync_playwright() as playwright, ExitStack() as stack:
        browser = playwright.chromium.launch(executable_path=needs.program("chromium"))
        stack.callback(browser.close)
        page = browser.new_page(offline=True)
        page.on("console", complaints.append)
        page.on("pageerror", complaints.append)
        page.on("request", lambda r: r.url == path.as_uri() or complaints.append(r.url))

        def report(trace):
            assert main(["trace", "report", str(trace), "-o", str(path)]) == 0
            page.goto(path.as_uri())
            return page

        yield report
    assert complaints == []


def click_op(page, number):
    middle = """op => ({
        x: timeline.xOf((ops[op].start + ops[op].end) / 2), y: timeline.yOf(ops[op].row) + 12
    })"""
    page.click("canvas", position=page.evaluate(middle, number))
    return page.inner_text("#details")


def test_a_click_shows_an_ops_details(report):
    page = report(VERSION_1)
    assert page.is_hidden("#details") and "second buffer" in page.inner_text("#findings")
    details = click_op(page, 1)
    assert all(text in details for text in ("学習", "train.py:10", "read-after-write on batch"))
    page.click("#details button")
    assert page.inner_text("#details h2") == "load"


def test_zooming(report):
    page = report(VERSION_1)
    whole, picture = page.evaluate("timeline.span"), page.locator("canvas").screenshot()
    page.click("#zoom-in")
    assert page.evaluate("timeline.span") == whole / 2
    assert page.locator("canvas").screenshot() != picture
    page.hover("canvas")
    page.mouse.wheel(0, -500)
    while page.evaluate("timeline.span") == whole / 2:
        page.wait_for_timeout(10)
    assert page.evaluate("timeline.span") < whole / 2
    page.click("#zoom-all")
    assert page.evaluate("timeline.span") == whole


def test_the_critical_path_is_lit(report):
    page = report(VERSION_1)
    lit = page.locator("canvas").screenshot()
    page.uncheck("#light input")
    assert page.locator("canvas").screenshot() != lit


def test_names_stay_text(report, file):
    name, run = "</script><!--<img src=x onerror=alert(1)>$title", Run()
    run.op(name, 100, writes="a")
    run.op(name, 100, writes="a")
    page = report(run.save(file))
    assert name in click_op(page, 1) and name in page.inner_text("#ops")
    assert page.locator("img").count() == 0


@pytest.mark.parametrize("text", ["[]", '[{"ph": "X", "name": "a", "ts": 1, "dur": 2}]'])
def test_a_trace_without_a_graph(report, file, text):
    file.write_text(text)
    page = report(file)
    assert page.is_hidden("#predicted") and "wall time" in page.inner_text("#figures")


def test_a_frame_of_100_000_ops_paints_no_more_than_its_pixels(report, file):
    run = Run()
    for number in range(100_000):
        run.op(f"op {number % 7}", 10, writes="abc"[number % 3])
    page = report(run.save(file))
    rectangles = page.evaluate("""() => {
        let count = 0;
        timeline.canvas.getContext("2d").fillRect = () => count++;
        timeline.draw();
        delete timeline.canvas.getContext("2d").fillRect;
        return count;
    }""")
    assert 500 < rectangles < 3 * page.viewport_size["width"]
    page.evaluate("timeline.show(777_700, 200)")
    assert click_op(page, 77_779).startswith("op 2")
