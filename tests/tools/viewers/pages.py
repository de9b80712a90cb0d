"""Traces for the report's tests, and ways to use and read its canvas."""

import json

from tests.tools.made_up import Run


def pipeline(path):
    """Ops 0, 2 and 4 load, and 1, 3 and 5 train."""
    run = Run()
    for _ in range(3):
        run.op("load", 100_000, writes="b")
        run.op("train", 100_000, reads="b", writes="w")
    return run.save(path)


def on_workers(path, workers):
    """Each worker runs three ops in a chain, and op n is on worker n % workers."""
    run = Run(workers, cpus=workers)
    for number in range(3 * workers):
        run.op(f"op {number}", 1000, writes=chr(ord("A") + number % workers))
    trace = json.loads(run.save(path).read_text())
    for number, event in enumerate(trace["traceEvents"]):
        event["tid"] += number % workers
        event["ts"] = event["args"]["ready"] = number // workers * 1000
    path.write_text(json.dumps(trace))
    return path


def with_events(path, *events):
    path.write_text(json.dumps(events))
    return path


def span(name, start=0, length=10, **others):
    return {"ph": "X", "pid": 1, "tid": 1, "name": name, "ts": start, "dur": length, **others}


def place_of(page, op, down=0.5):
    """A point on the canvas in the middle of the op's time, and this far down its row."""
    script = """([number, down]) => {
        const {start, end, row} = ops[number];
        return {x: timeline.xOf((start + end) / 2), y: timeline.yOf(row) + down * row.height};
    }"""
    return page.evaluate(script, [op, down])


def click_op(page, op):
    page.click("canvas", position=place_of(page, op))
    return page.inner_text("#details")


def selected(page):
    """The id of the op whose details are shown."""
    return int(page.inner_text("#details h2 .hint").strip(" #"))


def colour_at(page, place):
    """This reads a copy of the pixel, since Chromium warns of repeated reads from one canvas."""
    script = """({x, y}) => {
        const copy = new OffscreenCanvas(1, 1).getContext("2d");
        copy.drawImage(timeline.canvas, -Math.floor(x), -Math.floor(y));
        return [...copy.getImageData(0, 0, 1, 1).data];
    }"""
    return "#" + bytes(page.evaluate(script, place)[:3]).hex()


def colour_of_op(page, op, down=0.2):
    return colour_at(page, place_of(page, op, down))


def theme(page, name):
    return page.evaluate("name => new Painter(timeline).theme[name]", name)


def is_in_window(page, selector):
    script = """element => {
        const {top, bottom, left, right} = element.getBoundingClientRect();
        return 0 <= top && top < bottom && bottom <= innerHeight
            && 0 <= left && right <= innerWidth;
    }"""
    return page.locator(selector).evaluate(script)
