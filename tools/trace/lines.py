"""A fast path for ops and arrows that are formatted as depengine wrote them, one to a line.

The JSON parser makes some fifty objects for an op. Here a pattern cuts each line into its numbers
and a few pieces of text. Most pieces repeat, and only the distinct ones are parsed as JSON. Any
other formatting is left to the JSON parser, which gives the same result more slowly.
"""

from __future__ import annotations

import json
import re
from array import array
from collections.abc import Sequence
from math import nan
from operator import itemgetter
from typing import Any

import numpy
from numpy import asarray

from .events import Collector
from .fields import MALFORMED
from .model import Numbering
from .ops import Batch, OpCollector

_STRING = r'"[^"\\]*+(?:\\.[^"\\]*+)*"'
_TIME = r"(-?[0-9]{1,12}+\.[0-9]{3})"
_MOST_DIGITS = 9
_OP = re.compile(
    rf'\{{"ph":"X","pid":1,("tid":[0-9]++,"cat":"op","name":{_STRING}),"ts":{_TIME},'
    rf'"dur":{_TIME},"args":\{{"id":([0-9]++),("engine":[0-9]++,"state":"[a-z]++",'
    rf'"ctx":"[^"]*+","lane":{_STRING},"site":(?:{_STRING}|null)),'
    rf'("(?:thread|parent)":[0-9]++),"push":{_TIME}'
    rf'(?:,"ready":{_TIME}|)(?:,"cpu":{_TIME}|)(?:,"gil":{_TIME}|)'
    rf'((?:,"(?!after")[a-z_]++":(?:{_STRING}|[-0-9.a-z]++))*),"after":\[(\[.*\]|)\]\}}\}},\r?\n'
    r"|((?s:.+))"  # The run ends at the first line that does not match.
)
_ARROW = re.compile(
    r'\{"ph":(?:"s"|"f","bp":"e"),"pid":1,"tid":[0-9]++,"cat":"edge","name":"after",'
    r'"id":[0-9]++,"ts":[-0-9.]++\},\r?\n'
)
_ARROWS = re.compile(rf"(?:{_ARROW.pattern})*")
_OWN_COLUMNS = frozenset(("id", "thread", "parent", "push", "ready", "cpu", "gil", "after"))


def take_lines(collector: Collector, text: str, at: int) -> int:
    """Collect the matching lines from `at` on, and return the position after the last of them."""
    if _ARROW.match(text, at):
        end = _ARROWS.match(text, at).end()  # type: ignore[union-attr]
        collector.arrows += text.count("\n", at, end)
        return end
    lines = _OP.findall(text, at)
    rest = lines.pop()[-1] if lines and lines[-1][-1] else ""
    if not lines:
        return at
    try:
        batch = _batch(collector.ops, lines)
    except (*MALFORMED, IndexError, RecursionError):
        return at
    collector.ops.add(batch)
    return len(text) - len(rest)


def _batch(ops: OpCollector, lines: list[tuple[str, ...]]) -> Batch:
    heads, starts, lengths, ids, facts, pushers, pushes, ready, cpu, gil, extras, afters, _ = zip(
        *lines, strict=True
    )
    pieces = list(zip(heads, facts, extras, strict=True))
    traits = {piece: ops.traits(_event(*piece)) for piece in dict.fromkeys(pieces)}
    actors = {piece: ops.actor(json.loads(f"{{{piece}}}")) for piece in dict.fromkeys(pushers)}
    times = {
        "start": starts,
        "length": lengths,
        "push": pushes,
        "ready": ready,
        "cpu": cpu,
        "gil": gil,
    }
    return Batch(
        array("i", list(map(int, ids))),
        list(map(traits.__getitem__, pieces)),
        array("q", list(map(actors.__getitem__, pushers))),
        {name: _times(column) for name, column in times.items()},
        *_edges(ops, afters),
    )


def _event(head: str, facts: str, extras: str) -> Any:
    event = json.loads(f'{{"pid":1,{head},"args":{{{facts}{extras}}}}}')
    if not _OWN_COLUMNS.isdisjoint(event["args"]):
        raise ValueError("the keys are in another order")
    return event


def _integers(text: str) -> Any:
    return numpy.fromstring(text, numpy.int64, sep=" ")


def _times(column: Sequence[str]) -> array[float]:
    """Whole nanoseconds are much faster to parse than floats, and divide to the same result."""
    known = _integers(" ".join(filter(None, column)).replace(".", "")) / 1000
    if len(known) == len(column):
        return array("d", known.tobytes())
    times = numpy.full(len(column), nan)
    if len(known):
        times[list(map(bool, column))] = known
    return array("d", times.tobytes())


def _edges(ops: OpCollector, afters: Sequence[str]) -> tuple[list[int], array[int], Any, Any]:
    """Return the number of edges of each op, and the edges' sources, variables and reasons.

    Each `[7,"RAW","x",3]` is cut into `7` and `"RAW","x",3`. A name with `],[` in it is cut too.
    Its first piece then fails to parse, which sends the lines to the JSON parser.
    """
    text = ",".join(filter(None, afters))
    if not text:
        return [0] * len(afters), array("i"), array("i"), array("i")
    data = bytearray(text, "ascii")
    codes = asarray(data)
    opens = numpy.flatnonzero(codes == ord("["))[1:]
    opens = opens[(codes[opens - 1] == ord(",")) & (codes[opens - 2] == ord("]"))]
    codes[opens - 1] = codes[opens - 2] = ord(" ")
    opens = numpy.append(0, opens)
    sizes = asarray(list(map(len, afters)))
    counts = numpy.diff(opens.searchsorted((sizes + (sizes > 0)).cumsum()), prepend=0)

    # Each id is read a digit at a time, and blanked, so that what is left of an edge repeats.
    sources, at = numpy.zeros(len(opens), numpy.int64), opens + 1
    for _ in range(_MOST_DIGITS):
        digits = codes[at] - ord("0")
        if not (is_digit := digits < 10).any():
            break
        sources = numpy.where(is_digit, sources * 10 + digits, sources)
        codes[at[is_digit]] = ord(" ")
        at += is_digit
    if (at == opens + 1).any() or (codes[at] != ord(",")).any():
        raise ValueError("an edge starts with no id")
    codes[opens], codes[at] = ord("\n"), ord(" ")

    distinct = Numbering()
    pieces = data[1:-1].decode().split("\n")
    numbers = numpy.fromiter(map(distinct.__getitem__, pieces), numpy.intp, len(pieces))
    causes = json.loads("[[" + "],\n[".join(distinct) + "]]")  # No string may hold a line's end.
    if len(causes) != len(distinct):
        raise ValueError("these are no edges")
    variables = array("i", [number for _, _, number in causes])
    reasons = ops.reasons(map(itemgetter(0, 1), causes))
    return (
        counts.tolist(),
        array("i", sources.astype(numpy.intc).tobytes()),
        asarray(variables)[numbers],
        asarray(reasons)[numbers],
    )
