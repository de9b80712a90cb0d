"""Finds the earliest op that differs between a serial run and another run."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal, NamedTuple

import attrs
import numpy

from ...engine.verify.log import Role

if TYPE_CHECKING:
    from collections.abc import Iterator

    from .records import Run, Site

Kind = Literal["inputs", "outputs", "missing", "extra", "print", "global"]
_READS = (Role.READ, Role.INNER_READ)
_MOST_SEARCHED = 20_000  # A missing mark is looked for among this many ops around a difference.


class Part(NamedTuple):
    role: int
    before: int
    after: int | None

    def is_changed(self) -> bool:
        return self.after not in (None, self.before)


@attrs.frozen
class Difference:
    kind: Kind
    key: int
    site: Site
    name: str = ""  # This names the part or the variable that differs.
    row: int = 0
    digests: tuple[int, ...] = ()  # These are the part's digests at the op's start, in both runs.
    texts: tuple[str, ...] = ()


@attrs.define
class Comparison:
    difference: Difference | None = None
    is_in_doubt: bool = False  # An earlier op has differed for a legal reason.
    excused: int = 0  # This counts such ops.
    other_text: set[str] = attrs.Factory(set)  # It is unknown why these lines' text differs.


def compare(serial: Run, other: Run, repeat: Run | None) -> Comparison:
    """Compare `other` with `serial`, op by op in push order, and then by what they printed.

    `repeat` is a second serial run, which shows what printed text is stable. Without it, the text
    is not compared.
    """
    result = Comparison()
    keys, lineages, sites = (serial.pushes.column(index) for index in range(3))
    other_lineages = other.pushes.look_up(keys, 1)
    offsets, other_offsets = serial.ends.look_up(keys, 2), other.ends.look_up(keys, 2)
    differs = serial.ends.look_up(keys, 1) != other.ends.look_up(keys, 1)
    other_keys = other.pushes.column(0)
    is_extra = serial.pushes.look_up(other_keys, 1) == 0
    # If the ops were pushed in the same order, a lineage can differ only through a reused id.
    is_reordered = not numpy.array_equal(keys[other_lineages != 0], other_keys[~is_extra])
    shared = serial.shared_sites | other.shared_sites
    for row in map(int, numpy.flatnonzero(differs | (other_lineages == 0))):
        site = serial.sites[int(sites[row])]
        found = Difference("missing", int(keys[row]), site, row=row)
        if not other_lineages[row]:
            is_legal = site.has_polling or result.excused > 0 or bool(other.problem)
        elif not (offsets[row] and other_offsets[row]):
            is_legal = True  # It was cancelled in one run.
        else:
            ours, theirs = parts_at(serial, offsets[row]), parts_at(other, other_offsets[row])
            if (judged := _judge(ours, theirs)) is None:
                continue
            digests = tuple(one[judged[1]].before for one in (ours, theirs) if judged[1] in one)
            found = attrs.evolve(found, kind=judged[0], name=judged[1], digests=digests)
            is_legal = is_reordered and lineages[row] != other_lineages[row]
        if not (is_legal or sites[row] in shared):
            result.difference, result.is_in_doubt = found, result.excused > 0
            return result
        result.excused += 1
    for row in map(int, numpy.flatnonzero(is_extra)):
        site = other.sites[number := int(other.pushes.column(2)[row])]
        if not (result.excused or site.has_polling or number in shared):
            result.difference = Difference("extra", int(other_keys[row]), site)
            return result
        result.excused += 1
    if repeat is not None:
        for found in _printed_differences(serial, other, repeat):
            if found.name and not result.excused:
                result.difference = found
                break
            result.other_text.add(found.site.line)
    return result


def parts_at(run: Run, offset: int) -> dict[str, Part]:
    return {name: Part(*rest) for name, *rest in run.details(offset)[0]}


def _judge(ours: dict[str, Part], theirs: dict[str, Part]) -> tuple[Kind, str] | None:
    """Return whether an op's inputs or outputs differ, and in which part, or None if neither do.

    A part that the op may not have used counts as an input only if an output differs too.
    """
    inputs, maybe_inputs, outputs = [], [], []
    for name in ours | theirs:
        role = (ours.get(name) or theirs[name]).role
        if role == Role.GLOBAL:
            continue
        one, two = (parts.get(name, Part(role, 0, 0)) for parts in (ours, theirs))
        is_changed = one.is_changed() or two.is_changed()
        if one.before != two.before and role != Role.OVERWRITTEN:
            is_unmarked_write = is_changed and one.role == two.role == Role.INNER_READ
            if role in (Role.READ, Role.UPDATED) or is_unmarked_write:
                inputs.append(name)
            else:
                maybe_inputs.append(name)
        if one.after != two.after and None not in (one.after, two.after):
            is_declared = role in (Role.OVERWRITTEN, Role.INNER_WRITTEN)
            if one.before == two.before or (is_declared and is_changed):
                outputs.append(name)
    if inputs or (outputs and maybe_inputs):
        return "inputs", (inputs + maybe_inputs)[0]
    return ("outputs", max(outputs, key=lambda name: "raised " in name)) if outputs else None


def _printed_differences(serial: Run, other: Run, repeat: Run) -> Iterator[Difference]:
    """Yield the prints whose text differs.

    A difference has a name if the call prints a variable that has a write pending.
    """
    keys, digests, offsets = (serial.prints.column(index) for index in range(3))
    other_offsets = other.prints.look_up(keys, 2)
    is_stable = repeat.prints.look_up(keys, 1) == digests
    differs = (other.prints.look_up(keys, 1) != digests) & (other_offsets != 0)
    rows = numpy.flatnonzero(is_stable & differs)
    writers = _writers_of_globals(serial) if len(rows) else {}
    for row in rows:
        site, text, ours = serial.details(offsets[row])
        _, other_text, theirs = other.details(other_offsets[row])
        names = [
            name
            for name, (is_pending, digest) in theirs.items()
            if is_pending and (digest is None or [False, digest] != ours.get(name))
        ]
        if any(not entry[0] and entry != ours.get(name) for name, entry in theirs.items()):
            names = []  # Another variable, such as a time, explains the text.
        elif not names and (written := [name for name in theirs if name in writers]):
            yield Difference("global", int(keys[row]), writers[written[0]], written[0])
        name, texts = next(iter(names), ""), (text, other_text)
        yield Difference("print", int(keys[row]), serial.sites[site], name, texts=texts)


def _writers_of_globals(serial: Run) -> dict[str, Site]:
    """Return the site of the first op that changed each global array, by the array's name."""
    writers: dict[str, Site] = {}
    offsets = serial.ends.look_up(serial.pushes.column(0)[:_MOST_SEARCHED], 2)
    for offset, site in zip(offsets, serial.pushes.column(2), strict=False):
        for name, part in (parts_at(serial, offset) if offset else {}).items():
            if part.role == Role.GLOBAL and part.is_changed():
                writers.setdefault(name.removeprefix("global "), serial.sites[int(site)])
    return writers


def find_missing_mark(serial: Run, difference: Difference) -> tuple[Site, str] | None:
    """Return the site of an op that changed a part which it only reads, and that part's name.

    An op that changed the very value which differs is preferred, and then the nearest op.
    """
    first = max(0, difference.row - _MOST_SEARCHED // 2)
    rows = slice(first, first + _MOST_SEARCHED)
    offsets = serial.ends.look_up(serial.pushes.column(0)[rows], 2)
    suspects = [
        (
            {part.before, part.after}.isdisjoint(difference.digests),
            abs(row - difference.row),
            serial.sites[int(serial.pushes.column(2)[row])],
            name,
        )
        for row, offset in enumerate(offsets, first)
        for name, part in (parts_at(serial, offset) if offset else {}).items()
        if part.role in _READS and part.is_changed()
    ]
    return min(suspects)[2:] if suspects else None
