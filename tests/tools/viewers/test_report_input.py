"""Searching, highlighting, zooming and the keyboard."""

import pytest

from tests.tools.made_up import Run
from tests.tools.viewers import pages
from tests.tools.viewers.pages import click_op, colour_of_op, selected


@pytest.fixture
def page(report, file):
    return report(pages.pipeline(file))


def colours(page, count=6):
    return [colour_of_op(page, op) for op in range(count)]


def undimmed(page, before):
    after = colours(page, len(before))
    return [op for op, colour in enumerate(after) if colour == before[op]]


def wait_until_narrower(page, span):
    """A turn of the wheel arrives later. The page's policy forbids `wait_for_function`."""
    while page.evaluate("timeline.span") >= span:
        page.wait_for_timeout(10)


def test_a_search_highlights_its_matches(page):
    before = colours(page)
    page.keyboard.press("/")
    page.keyboard.type("TRA")
    assert undimmed(page, before) == [1, 3, 5] and page.inner_text("#count") == "3 found"
    assert page.locator("#ops td:first-child").all_inner_texts() == ["train"]
    for key, op in [("Enter", 1), ("Enter", 3), ("Shift+Enter", 1), ("Shift+Enter", 5)]:
        page.keyboard.press(key)
        assert selected(page) == op
    assert page.inner_text("#count") == "3 of 3 found"
    page.fill("#search", "load.py:1")
    assert undimmed(page, before) == [0, 2, 4]
    page.fill("#search", ".*")
    assert undimmed(page, before) == [] and page.inner_text("#count") == "No matches"
    page.keyboard.press("Escape")
    assert colours(page) == before and page.input_value("#search") == ""


def test_a_click_on_a_name_highlights_its_ops(page):
    before = colours(page)
    page.click("#ops button:has-text('load')")
    assert undimmed(page, before) == [0, 2, 4] and pages.is_in_window(page, "canvas")
    assert page.inner_text("[aria-pressed=true]") == "load"
    page.click("#ops button:has-text('load')")
    assert colours(page) == before


def test_a_click_on_a_finding_highlights_its_ops(report, file):
    run = Run()
    for _ in range(3):
        run.op("load", 100_000, writes="b")
        run.op("train", 100_000, reads="b", writes="w")
    run.op("unrelated", 20_000)
    page = report(run.save(file))
    before = colours(page, 7)
    finding = page.locator("#findings li:has-text('second buffer')").first
    assert finding.locator("pre").is_visible()
    finding.locator("button").click()
    lit = undimmed(page, before)
    assert {2, 4} <= set(lit) and 6 not in lit and pages.is_in_window(page, "canvas")
    assert f"Show {len(lit)} ops" in finding.inner_text()


def test_zooming_and_dragging(page):
    whole = page.evaluate("timeline.span")
    page.click("#zoom-in")
    assert page.evaluate("[timeline.from, timeline.span]") == [whole / 4, whole / 2]
    canvas = page.locator("canvas")
    canvas.drag_to(canvas, source_position={"x": 300, "y": 40}, target_position={"x": 200, "y": 40})
    moved = page.evaluate("timeline.from") - whole / 4
    assert moved == pytest.approx(100 / page.evaluate("timeline.width") * whole / 2)
    assert page.is_hidden("#details")
    page.mouse.wheel(0, -500)
    wait_until_narrower(page, whole / 2)
    page.click("#zoom-all")
    assert page.evaluate("timeline.span") == whole


def test_zooming_keeps_the_selection_in_view(page):
    click_op(page, 5)
    for button in ["#zoom-in"] * 8 + ["#zoom-out"] * 3:
        page.click(button)
        start, span = page.evaluate("[timeline.from, timeline.span]")
        assert selected(page) == 5 and start < 600_000 and start + span > 500_000
    page.hover("canvas")
    page.mouse.wheel(0, -500)
    wait_until_narrower(page, span)
    assert selected(page) == 5


def test_ops_are_selected_by_keyboard(report, file):
    page = report(pages.on_workers(file, 3))
    while not page.evaluate("document.activeElement === timeline.canvas"):
        page.keyboard.press("Tab")
    steps = [("Right", 0), ("Right", 3), ("Down", 4), ("Right", 7), ("Right", 7), ("Up", 6)]
    for key, op in [*[(f"Arrow{key}", op) for key, op in steps], ("h", 3), ("ArrowLeft", 0)]:
        page.keyboard.press(key)
        assert selected(page) == op
        assert page.text_content("[role=status]").startswith(f"op {op}, 1 ms")
    page.keyboard.press("Escape")
    assert page.is_hidden("#details")


def test_the_keys_that_are_shown_work(page):
    keys = page.locator("#keys kbd:visible").all_inner_texts()
    assert "".join(keys) == "←→↑↓+\N{MINUS SIGN}ADF0H/NPEsc"
    click_op(page, 2)
    views = [("+", 100, 300), ("d", 160, 300), ("a", 100, 300), ("-", 0, 600), ("f", 100, 300)]
    for key, start, span in [*views, ("0", 0, 600)]:
        page.keyboard.press(key)
        assert page.evaluate("[timeline.from, timeline.span]") == [start * 1000, span * 1000]
    page.click("#ops button:has-text('train')")
    for key, op in [("n", 1), ("n", 3), ("p", 1)]:
        page.keyboard.press(key)
        assert selected(page) == op
