"""The findings about the critical path: which variables and waits make it long.

A *link* joins two consecutive ops on the path. Its time is that of the earlier op, and its *reason*
is the hazard and the variable that made the later op wait.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy
from numpy import asarray

from . import remedies
from .buffers import with_second_buffer
from .costs import Array
from .evidence import WORTH_SAYING, Advice, Evidence
from .model import HAZARDS, Numbering
from .text import duration, listed
from .variables import (
    MAY_BE_VIEW,
    ORDER_OF_CHANGES,
    PART,
    RESULT,
    ROOM,
    argument_of,
    container_of,
    without_slice,
)


class _Hold(NamedTuple):
    """The links of the path that wait for one hazard on one variable, in any of its slices."""

    time: float
    hazard: str
    name: str
    # The next three fields describe the longest of the links.
    shown: str  # This is the variable's name with its slice.
    holder: int  # This is the earlier op.
    held: int  # This is the op that had to wait.
    ops: Array


class _Buffering(NamedTuple):
    """What a second buffer for a variable would do."""

    path_saved: float
    run_saved: float
    others: list[str]  # The same two ops share these variables, so they need second buffers too.


class Dependencies:
    def __init__(self, evidence: Evidence) -> None:
        self._evidence, self._analysis = evidence, evidence.analysis
        path = self._analysis.path
        self._before, self._after = path.ops[:-1], path.ops[1:]
        self._times = (path.times * evidence.is_usual[path.ops])[:-1]
        self._length = path.length
        # A shorter path can save no more than the time for which the workers were idle.
        self._most_gain = path.length - self._analysis.worker_time / evidence.workers
        if 2 * path.length > evidence.wall and self._most_gain <= WORTH_SAYING * evidence.wall:
            unhindered = evidence.program.wall(evidence.workers, True, has_gil=False)
            engine_time = evidence.program.costs.dispatch * len(evidence.name_of)
            self._most_gain = (
                unhindered - (self._analysis.worker_time + engine_time) / evidence.workers
            )
        self._matters = self._most_gain > WORTH_SAYING * evidence.wall

    def critical_variables(self) -> Iterator[Advice]:
        """Give one finding for each variable, unless `second_buffers` says all that there is."""
        by_name: defaultdict[str, list[_Hold]] = defaultdict(list)
        for hold in self._holds:
            if hold.name not in self._buffers or (hold.hazard == "WAW" and self._remedy(hold)[1]):
                by_name[hold.name].append(hold)
        return map(self._critical_variable, by_name.values())

    def _critical_variable(self, holds: list[_Hold]) -> Advice:
        """Describe a variable by its longest hold that has a remedy, or else by its longest."""
        main = next((hold for hold in holds if self._remedy(hold)[1]), holds[0])
        advice, remedy = self._remedy(main)
        holder, held = map(self._evidence.label, (main.holder, main.held))
        share = sum(hold.time for hold in holds) / self._length
        text = (
            f"'{main.shown}'{' and like slices hold' if self._has_others(main) else ' holds'} "
            f"{share:.0%} of the critical path, by "
            f"{' and '.join(HAZARDS[hold.hazard] for hold in holds)}: {held} has to follow "
            f"{'an earlier call from the same line' if holder == held else holder}.{advice}"
        )
        gain = min(holds[0].time, self._most_gain)
        ops = numpy.unique(numpy.concatenate([hold.ops for hold in holds]))
        # If two findings could save the same time, the finding with a remedy comes first.
        return Advice(gain if remedy else 0.99 * gain, text, remedy, ops)

    def second_buffers(self) -> Iterator[Advice]:
        label = self._evidence.label
        for hold in self._holds:
            if hold.hazard != "WAR" or hold.name not in self._buffers:
                continue
            path_saved, run_saved, others = self._buffers[hold.name]
            text = (
                f"{label(hold.held)} waits to write '{hold.shown}' only because "
                f"{label(hold.holder)} is still reading it (write-after-read). A second buffer, "
                f"used in turns, would take {duration(path_saved)} off the critical path, and "
                f"about {duration(run_saved)} off a run on {self._evidence.workers} workers."
            )
            if argument_of(hold.name) is not None:
                text += (
                    " Giving the reader a copy does the same, even if the writer needs the old "
                    "contents. A task must make the copy, or it would race with the writes."
                )
            if others:
                text += f" Do the same for {listed([repr(name) for name in others])}."
            if _is_object(hold.name):
                text += " If the two ops use different fields, field marks avoid the copy."
            yield Advice(self._most_gain, text, self._copy(hold), hold.ops)

    def waits(self) -> Iterator[Advice]:
        pushers = asarray(self._analysis.trace.ops.pusher)
        is_wait = (self._analysis.path.edges[1:] < 0) & (pushers[self._after] < 0)
        is_wait &= pushers[self._before] != self._after
        times = self._times * is_wait
        if self._matters and (total := float(times.sum())) > WORTH_SAYING * self._length:
            op = int(self._after[times.argmax()])
            text = (
                f"The program's own waits hold {total / self._length:.0%} of the critical path: "
                f"{self._evidence.label(op)} is pushed only after one. Push first, and wait later."
            )
            remedy = remedies.wait_later(self._analysis.name_of(op))
            yield Advice(min(total, self._most_gain), text, remedy, self._after[is_wait])

    @cached_property
    def _reasons(self) -> Array:
        """For each link, the number of its reason with the highest `_weight`, or else -1."""
        edges, real = self._analysis.trace.edges, self._evidence.program.real_edges
        link_to = numpy.full(len(self._evidence.name_of), -1)
        is_data = self._analysis.path.edges[1:] >= 0
        link_to[self._after[is_data]] = numpy.flatnonzero(is_data)
        links = link_to[asarray(edges.target)[real]]
        joins = numpy.append(self._before, -1)[links] == asarray(edges.source)[real]
        count = len(edges.reasons)
        weights = asarray([_weight(*reason) for reason in edges.reasons], int) * count
        best = numpy.full(len(self._after), -1)
        reasons = asarray(edges.reason)[real[joins]]
        numpy.maximum.at(best, links[joins], weights[reasons] + reasons)
        return numpy.where(best < 0, -1, best % max(count, 1))

    @cached_property
    def _holds(self) -> list[_Hold]:
        if not self._matters:
            return []
        reasons, groups = list(self._analysis.trace.edges.reasons), Numbering()
        of_reason = [groups[hazard, without_slice(name)] for hazard, name in reasons]
        group_of = asarray([*of_reason, len(groups)])[self._reasons]
        # The link after a change to a result also gets the time of the op that made the result.
        is_change = asarray([*(_is_internal(name) for _, name in groups), False])[group_of]
        times = self._times + numpy.append(0, (self._times * ~is_change)[:-1]) * is_change
        totals = numpy.bincount(group_of, times, len(groups))[: len(groups)]
        holds = []
        for group in self._evidence.largest(totals, WORTH_SAYING * self._length):
            links = numpy.flatnonzero(group_of == group)
            longest = links[self._times[links].argmax()]
            hazard, shown = reasons[self._reasons[longest]]
            ends = int(self._before[longest]), int(self._after[longest])
            ops = numpy.union1d(self._before[links], self._after[links])
            holds.append(_Hold(totals[group], hazard, without_slice(shown), shown, *ends, ops))
        return holds

    def _has_others(self, hold: _Hold) -> bool:
        reasons = list(self._analysis.trace.edges.reasons)
        on_path = [reasons[at] for at in numpy.unique(self._reasons).tolist() if at >= 0]
        names = {name for hazard, name in on_path if hazard == hold.hazard} - {hold.shown}
        return hold.name in map(without_slice, names)

    @cached_property
    def _buffers(self) -> dict[str, _Buffering]:
        """The variables for which a second buffer would shorten the path by over a tenth."""
        program, workers, found = self._evidence.program, self._evidence.workers, {}
        for hold in self._holds:
            if hold.hazard != "WAR" or _is_internal(hold.name):
                continue
            names = self._overwritten_together(hold)
            edges = with_second_buffer(self._analysis.trace.edges, program.real_edges, names)
            changed = program.with_edges(*edges)
            path_saved = self._length - changed.critical_path().length
            if path_saved > WORTH_SAYING * self._length:
                run_saved = max(self._evidence.wall - changed.wall(workers), 0)
                # A copy of an object or a container includes its parts.
                others = [name for name in names - {hold.name} if container_of(name) not in names]
                found[hold.name] = _Buffering(path_saved, run_saved, sorted(others))
        return found

    def _overwritten_together(self, hold: _Hold) -> set[str]:
        """Return all the variables that the earlier op of a hold reads and the later op writes.

        A dataclass, for example, is one variable for itself and one for each of its arrays. The
        writer waits for the reader until every one of them has a second buffer.
        """
        edges = self._analysis.trace.edges
        joins = (asarray(edges.source) == hold.holder) & (asarray(edges.target) == hold.held)
        reasons = list(edges.reasons)
        found = [reasons[at] for at in asarray(edges.reason)[joins].tolist()]
        return {
            without_slice(name)
            for hazard, name in found
            if hazard == "WAR" and name != ROOM and not _is_internal(name)
        }

    def _kind(self, hold: _Hold) -> str:
        """Return the variable's kind from the header's `written`, which omits plain arrays."""
        kinds: dict[str, str] = (self._analysis.trace.header or {}).get("written", {})
        return kinds.get(hold.name, "instance" if _is_object(hold.name) else "array")

    def _copy(self, hold: _Hold) -> str:
        argument = "result" if hold.name.startswith(RESULT) else argument_of(hold.name)
        if argument is None:
            return remedies.two_variables()
        # The trace does not give the type of a result, so a result gets a deep copy.
        is_array = not hold.name.startswith(RESULT) and self._kind(hold) in ("array", "overwritten")
        return remedies.snapshot(self._analysis.name_of(hold.holder), argument, is_array)

    def _remedy(self, hold: _Hold) -> tuple[str, str | None]:
        """Return a sentence of advice for a hold, and the code that follows that advice."""
        holder, held = map(self._analysis.name_of, (hold.holder, hold.held))
        argument = argument_of(hold.name) or ""
        if _is_internal(hold.name):
            text = " A task that changes a pending result is ordered as if it wrote all that the "
            text += "result may be a view of. Have one task do both steps"
            if not argument:
                return f"{text}.", None
            remedy = remedies.read_only(argument.removeprefix(MAY_BE_VIEW))
            return f"{text}, or make the array read-only if nothing changes it.", remedy
        kind, writer = self._kind(hold), holder if hold.hazard == "RAW" else held
        if kind == "module":
            text = " A function written in C counts as writing its module. If its calls may "
            return f"{text}overlap, wrap it in a function of your own.", remedies.wrapper(writer)
        if kind == "generator":
            text = " Calls that share a random generator take turns. Give each its own, as from "
            return f"{text}rng.spawn(n). That changes the draws.", None
        if _is_object(hold.name):
            if kind != "instance":
                return " A method counts as writing its object, so use several objects.", None
            if holder == held:  # With field marks, it would still follow its own last call.
                text = " A method counts as writing its object. If it only reads it, say so."
                return text, remedies.reads_self(writer)
            text = " A method writes its whole object, unless it names the fields that it uses."
            return text, remedies.field_marks(writer, argument)
        if hold.hazard != "WAW" or holder != held:
            return "", None
        if held + PART in self._evidence.names:
            text = " These ops add up a reduction's private arrays. Pass a smaller view, or give "
            return f"{text}each call more to do.", None
        if kind == "overwritten":
            text = " Each call overwrites it. With an array for each, the calls will overlap."
            return text, remedies.own_output(argument)
        if kind in ("object", "instance"):
            text = " If each call only adds to it, have each return its part, and add all the "
            return f"{text}parts in one op.", remedies.combine_parts(held, argument)
        if argument.isidentifier():
            text = " If each call only adds to it, mark it as a sum, and the calls will overlap."
            return text, remedies.reduction(held, argument)
        if kind == "array" and "." in argument and not argument.startswith(RESULT):
            text = " If objects share this array and only read it, make it read-only."
            return text, remedies.read_only(argument)
        return "", None


def _is_internal(name: str) -> bool:
    """Say whether the engine added this variable to order the changes to pending results."""
    return name in ORDER_OF_CHANGES or (argument_of(name) or "").startswith(MAY_BE_VIEW)


def _is_object(name: str) -> bool:
    return argument_of(name) == "self"


def _weight(hazard: str, name: str) -> int:
    """Rank the reasons that join two ops. The highest is the one that a finding should name."""
    if _is_object(name):
        return 6  # The object's arrays are reasons too, but only because they are its parts.
    if _is_internal(name):
        return 0 if name in ORDER_OF_CHANGES else 1
    # No remedy removes a read-after-write, so it would remain after the other hazards had gone.
    # Among equal hazards, an object or a container comes before its parts.
    return (4 if hazard == "RAW" else 2) + (container_of(name) is None)
