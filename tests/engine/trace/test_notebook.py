from html.parser import HTMLParser

import pytest

from depengine.engine.trace import notebook
from tests.support import Boom, nothing


def tags_of(html):
    tags, parser = [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.feed(html)
    return tags


def page_of(html):
    ((tag, attributes),) = tags_of(html)
    assert tag == "iframe" and attributes["sandbox"] == "allow-scripts"
    return attributes["srcdoc"]


def test_names_stay_text(threaded, tmp_path):
    with threaded.trace(tmp_path / "<img>.json") as trace:
        threaded.push(nothing, name='"></iframe></script><img>marker')
        assert tags_of(trace._repr_html_()) == [("pre", {})]
        assert "still being recorded" in trace._repr_html_() and "recording" in repr(trace)
    page = page_of(trace._repr_html_())
    assert "marker" in page and "img" not in [tag for tag, _ in tags_of(page)]


async def test_async_with_gives_it_too(threaded, file):
    async with threaded.trace(file) as trace:
        threaded.push(nothing, name="awaited")
    assert trace.path == file.resolve() and "awaited" in page_of(trace._repr_html_())


def test_an_empty_block_that_raised_has_a_report(threaded, file):
    with pytest.raises(Boom), threaded.trace(file) as trace:
        raise Boom
    assert "Timeline" in page_of(trace._repr_html_())


def test_a_later_trace_is_never_shown_for_an_earlier_one(threaded, file):
    tracing = threaded.trace(file)
    with tracing as first:
        threaded.push(nothing)
    with tracing as second:
        threaded.push(nothing, name="the second")
    assert "changed or removed" in first._repr_html_()
    shown = second._repr_html_()
    file.unlink()
    assert second._repr_html_() == shown and "the second" in page_of(shown)


@pytest.mark.parametrize("limit", ["MOST_EVENTS_SHOWN", "MOST_BYTES_SHOWN"])
def test_a_large_trace_gives_the_command(threaded, file, monkeypatch, limit):
    monkeypatch.setattr(notebook, limit, 5)
    with threaded.trace(file) as trace:
        for _ in range(6):
            threaded.push(nothing)
    assert "shows at most" in trace._repr_html_()
    assert f"depengine trace report {trace.path} -o" in trace._repr_html_()
