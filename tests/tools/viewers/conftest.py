import pytest

from depengine.tools.command import main
from tests.tools.viewers import needs

# Without these, Chromium tries to reach its maker's servers.
FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-sync"]


@pytest.fixture(scope="module")
def browser():
    needs.package("playwright")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=needs.program("chromium"),
            args=FLAGS,
            ignore_default_args=["--hide-scrollbars"],
        )
        yield browser
        browser.close()


@pytest.fixture
def visit(browser):
    """Opens a file in a 1280 by 720 window. The page must ask for nothing else and log nothing."""
    page, opened, complaints = browser.new_page(offline=True), set(), []
    page.on("console", complaints.append)
    page.on("pageerror", complaints.append)
    page.on("request", lambda request: request.url in opened or complaints.append(request.url))

    def visit(path, width=1280):
        opened.add(path.as_uri())
        page.set_viewport_size({"width": width, "height": 720})
        page.goto(path.as_uri())
        return page

    yield visit
    page.close()
    assert complaints == []


@pytest.fixture
def report(visit, tmp_path):
    """Opens a trace's report."""

    def report(trace, width=1280):
        path = tmp_path / "report.html"
        assert main(["trace", "report", str(trace), "-o", str(path)]) == 0
        return visit(path, width)

    return report
