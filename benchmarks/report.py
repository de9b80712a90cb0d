"""How quickly the report of 100,000 ops opens and pans, beside one of 1,000 ops.

It needs playwright, and chromium on PATH. The browser paints without a GPU.
"""

import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from graphs import GRAPHS, count_variables
from playwright.sync_api import Browser, Page, sync_playwright

import depengine as de

WORKERS = 4
OPENINGS = 5
FRAMES = 200
FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-sync"]

# The second callback comes once the first frame has been painted.
OPENED = """() => new Promise(done =>
    requestAnimationFrame(() => requestAnimationFrame(() => done(performance.now()))))"""

# Each frame pans by a thousandth of the view, and turns round halfway.
PAN = """async ([zoom, frames]) => {
    const nextFrame = () => new Promise(requestAnimationFrame), drawing = [], intervals = [];
    timeline.showAll();
    timeline.zoom(zoom);
    for (let frame = 0, last = await nextFrame(); frame < frames; frame++) {
        const start = performance.now();
        timeline.pan(frame < frames / 2 ? 0.001 : -0.001);
        drawing.push(performance.now() - start);
        const now = await nextFrame();
        intervals.push(now - last);
        last = now;
    }
    return [drawing, intervals];
}"""


def nothing(op_ctx: de.OpContext) -> None:
    pass


def write_report(ops: int, folder: Path) -> Path:
    trace, page, steps = folder / "trace.json", folder / f"{ops}.html", GRAPHS["random"](ops)
    with de.Engine(WORKERS) as engine, engine.trace(trace):
        variables = [engine.new_var() for _ in range(count_variables(steps))]
        for number, step in enumerate(steps):
            reads, writes = [variables[i] for i in step.reads], [variables[step.write]]
            engine.push(nothing, reads=reads, writes=writes, name=f"step {number % 7}")
    start = time.perf_counter()
    command = [sys.executable, "-m", "depengine", "trace", "report", trace, "-o", page]
    subprocess.run(command, check=True)
    seconds, megabytes = time.perf_counter() - start, page.stat().st_size / 1e6
    print(f"\n{ops:,} ops: a page of {megabytes:.1f} MB, written in {seconds:.1f} s")
    return page


def open_report(browser: Browser, path: Path) -> Page:
    page, times = browser.new_page(offline=True), []
    for _ in range(OPENINGS):
        page.goto(path.as_uri())
        times.append(page.evaluate(OPENED))
    print(f"opens in {statistics.median(times):.0f} ms, median of {OPENINGS}")
    return page


def pan(page: Page) -> None:
    print(f"{'ms a frame':24}{'script':>8}{'median':>8}{'95%':>8}")
    for zoom, query in [(1.2, ""), (1.2, "step 3"), (30, ""), (1000, "")]:
        page.fill("#search", query)
        drawing, intervals = page.evaluate(PAN, [zoom, FRAMES])
        slow = statistics.quantiles(intervals, n=20)[-1]
        figures = (statistics.median(drawing), statistics.median(intervals), slow)
        title = f"zoom {zoom}{', searching' if query else ''}"
        print(f"{title:24}" + "".join(f"{figure:8.1f}" for figure in figures))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=FLAGS)
        for ops in (1000, 100_000):
            pan(open_report(browser, write_report(ops, Path(folder))))
        browser.close()
