"""Reads runs of ops and arrows that are still spelled as depengine wrote them, one to a line.

The JSON parser makes some fifty objects for an op. Here a pattern cuts each line into its numbers
and a few pieces of text. Most pieces repeat, and only the distinct ones are parsed as JSON. Any
other spelling is left to the JSON parser, which gives the same result more slowly.
"""

from __future__ import annotations

import json
import re
from array import array
from collections.abc import Sequence
from math import nan
from operator import itemgetter
from typing import Any

from numpy import asarray

from .events import Collector
from .fields import MALFORMED
from .model import Numbering
from .ops import Batch, OpCollector

_STRING = r'"[^"\\]*+(?:\\.[^"\\]*+)*"'
_NUMBER = r"([-0-9.]++)"
_OP = re.compile(
    rf'\{{"ph":"X","pid":1,("tid":[0-9]++,"cat":"op","name":{_STRING}),"ts":{_NUMBER},'
    rf'"dur":{_NUMBER},"args":\{{"id":([0-9]++),("engine":[0-9]++,"state":"[a-z]++",'
    rf'"ctx":"[^"]*+","lane":{_STRING},"site":(?:{_STRING}|null)),'
    rf'("(?:thread|parent)":[0-9]++),"push":{_NUMBER}'
    rf'(?:,"ready":{_NUMBER}|)(?:,"cpu":{_NUMBER}|)(?:,"gil":{_NUMBER}|)'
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
    """Returns the place of the first event that it has not taken."""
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
    except (*MALFORMED, RecursionError):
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
    times = dict(start=starts, length=lengths, push=pushes, ready=ready, cpu=cpu, gil=gil)
    counts = [after.count("],[") + 1 if after else 0 for after in afters]
    return Batch(
        array("i", list(map(int, ids))),
        list(map(traits.__getitem__, pieces)),
        array("q", list(map(actors.__getitem__, pushers))),
        {name: _times(column) for name, column in times.items()},
        counts,
        *_edges(ops, ",".join(filter(None, afters)), sum(counts)),
    )


def _event(head: str, facts: str, extras: str) -> Any:
    event = json.loads(f'{{"pid":1,{head},"args":{{{facts}{extras}}}}}')
    if not _OWN_COLUMNS.isdisjoint(event["args"]):
        raise ValueError("the keys are in another order")
    return event


def _times(column: Sequence[str]) -> array[float]:
    return array("d", [float(text) if text else nan for text in column])


def _edges(ops: OpCollector, text: str, count: int) -> tuple[array[int], Any, Any]:
    """Cuts each `[7,"RAW","x",3]` into `7` and `RAW","x",3`.

    A name that looks like one of the cuts gives pieces that are too many or that do not parse.
    """
    if not count:
        return array("i"), array("i"), array("i")
    text = text[1:-1].replace("],[", "\n").replace(',"WA', "\nWA").replace(',"RAW"', '\nRAW"')
    pieces, distinct = text.split("\n"), Numbering()
    sources = array("i", json.loads(f"[{','.join(pieces[::2])}]"))
    numbers = asarray(list(map(distinct.__getitem__, pieces[1::2])))
    causes = json.loads('[["' + '],["'.join(distinct) + "]]")
    if (len(pieces), len(sources), len(causes)) != (2 * count, count, len(distinct)):
        raise ValueError("a name was cut")
    variables = array("i", [number for _, _, number in causes])
    reasons = ops.reasons(map(itemgetter(0, 1), causes))
    return sources, asarray(variables)[numbers], asarray(reasons)[numbers]
