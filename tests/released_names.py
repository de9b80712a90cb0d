"""`make test-released` runs this beside the first release's reference, in place of today's."""

import re
from pathlib import Path

import pytest

from tests.surface import surface

REFERENCE = Path(__file__).parents[1] / "docs/reference.md"


def split(spelling):
    """Return the name, the parts whose place matters, and the keyword-only parameters."""
    name, rest = re.fullmatch(r"([\w.]+)[(:]? ?(.*?)\)?", spelling).groups()
    parts = re.split(r", (?![^(]*\))", rest) if rest else []
    stars = [index for index, part in enumerate(parts) if re.fullmatch(r"\*\w*", part)]
    end = stars[0] if stars else len(parts)
    return name, parts[:end], set(parts[end:]) - {"*"}


def released():
    python = REFERENCE.read_text("utf-8").partition("## The command")[0]
    return re.findall(r"^\| `(.+?)` \|", python, re.MULTILINE)


TODAY = {name: rest for name, *rest in map(split, surface())}


@pytest.mark.parametrize("spelling", released())
def test_a_released_name_takes_the_same_arguments(spelling):
    name, positional, keywords = split(spelling)
    positional_today, keywords_today = TODAY[name]
    assert positional_today[: len(positional)] == positional
    assert keywords <= keywords_today
