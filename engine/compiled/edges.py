"""Works out the edges among the steps of a graph, whose repeats may overlap in time.

An edge leads to a step of the same repeat or of the next. Both kinds are found by going through the
steps twice: the first pass stands for the previous repeat, and only fills the histories.

Two steps that conflict run alternately, repeat after repeat. So no step can finish a second time
before its successors have finished once, which lets the executor count each step's unfinished
predecessors in one counter for all repeats.

If many steps must each follow many others, a *join* is put between them: a node that runs nothing.
That keeps the number of edges linear. A join conflicts with no step, so it gets an edge in each
direction to make it alternate with the nodes beside it.
"""

from __future__ import annotations

from array import array

import numpy

from ..arrays.footprint import Footprint
from ..core.access import READ, WRITE, AccessMode, History, Use

_MOST_UNJOINED = 8


class Location(Footprint):
    """A variable, a step's result, or the memory at one footprint.

    Its history records each *user*, which is the number of a node that has read or written it.
    Step i of the previous repeat has the number ``i - steps``.
    """

    # An access follows the users of these overlapping locations too.
    neighbours: list[Location] | None = None
    # A *hub* overlaps too many locations to look at them all. Instead, each access to this location
    # is reported to the hubs that overlap it.
    hubs: list[Location] | None = None
    # If this location is a hub, these users have been reported to it since its last write.
    inner_readers: list[int] | None = None
    inner_writers: list[int] | None = None

    def __init__(self) -> None:
        self.history = History()

    def record(self, mode: AccessMode, user: int) -> None:
        self.history.record(mode, user)
        if mode.writes:
            self.inner_readers = self.inner_writers = None
        for hub in self.hubs or ():
            if mode.writes:
                hub.inner_writers = _with_user(hub.inner_writers, user)
            else:
                hub.inner_readers = _with_user(hub.inner_readers, user)


def _with_user(users: list[int] | None, user: int) -> list[int]:
    if users is None:
        return [user]
    users.append(user)
    return users


class Edges:
    """The edges of a graph. Its nodes are numbered with the steps first, and then the joins.

    ``executor_new`` in executor.c describes the arrays `offsets` and `successors`.
    """

    def __init__(self, reads: list[list[Location]], writes: list[list[Location]]) -> None:
        self.steps = self.nodes = len(reads)
        self._step = 0  # The second pass has reached this step.
        self._made_at: list[int] = []  # For each join, this has the step that it was made for.
        self._chains = [0] * self.steps  # This is the length of the longest chain to each node.
        # A key packs an edge's source, whether it leads to the next repeat, and its destination.
        self._keys = array("q")
        try:
            for step in range(self.steps):
                _record(reads[step], writes[step], step - self.steps)
            for step in range(self.steps):
                self._add_step(step, reads[step], writes[step])
        finally:
            for locations in reads + writes:
                _forget(locations)
        self.longest_chain = max(self._chains, default=0)
        self._sort()

    def _add_step(self, step: int, reads: list[Location], writes: list[Location]) -> None:
        self._step = step
        users: set[int] = set()
        for location in reads:
            self._follow(location, READ, users)
        for location in writes:
            self._follow(location, WRITE, users)
        for user in users:
            self._add_edge(user, step)
        self._chains[step] += 1
        _record(reads, writes, step)

    def _follow(self, location: Location, mode: AccessMode, users: set[int]) -> None:
        """Add to `users` the nodes that an access to `location` must follow."""
        access: Use | None = location.history.conflicts(mode)
        while access is not None:
            users.add(access.user)
            access = access.older
        # The location's writer already follows whatever came before it.
        writer = location.history.last_writer()
        since = -self.steps - 1 if writer is None else writer
        for neighbour in location.neighbours or ():
            self._follow_neighbour(neighbour.history, mode, since, users)
        if location.inner_writers is not None:
            if len(location.inner_writers) > _MOST_UNJOINED and not mode.writes:
                location.inner_writers = [self._join(location.inner_writers)]
            users.update(location.inner_writers)
        if location.inner_readers is not None and mode.writes:
            users.update(location.inner_readers)

    def _follow_neighbour(
        self, history: History, mode: AccessMode, since: int, users: set[int]
    ) -> None:
        found: list[int] = []
        access: Use | None = history.conflicts(mode)
        while access is not None and self._place_of(access.user) > since:
            found.append(access.user)
            access = access.older
        if len(found) > _MOST_UNJOINED:  # Other neighbours may have to follow these readers too.
            while access is not None:
                found.append(access.user)
                access = access.older
            found = [self._join(found)]
            while history.readers is not None:
                history.remove(history.readers)
            history.record(READ, found[0])
        users.update(found)

    def _place_of(self, user: int) -> int:
        """Return where a node comes in the order of the steps."""
        return user if user < self.steps else self._made_at[user - self.steps]

    def _join(self, users: list[int]) -> int:
        join = self.nodes
        self.nodes += 1
        self._made_at.append(self._step)
        self._chains.append(0)
        for user in users:
            self._add_edge(user, join)
        return join

    def _add_edge(self, user: int, node: int) -> None:
        is_delayed = user < 0
        source = user + self.steps if is_delayed else user
        if not is_delayed:
            self._chains[node] = max(self._chains[node], self._chains[source])
        elif source < self._step or source == node:
            return  # That step has run again since, which implies this edge.
        self._keys.append((2 * source + is_delayed) << 32 | node)
        if source >= self.steps or node >= self.steps:
            self._keys.append((2 * node + (not is_delayed)) << 32 | source)

    def _sort(self) -> None:
        keys = numpy.frombuffer(self._keys, numpy.int64)
        # A step that conflicts with no other step must still follow itself.
        alone = numpy.flatnonzero(numpy.bincount(keys >> 33, minlength=self.nodes) == 0)
        keys = numpy.concatenate([keys, (2 * alone + 1) << 32 | alone])
        keys.sort()
        keys = keys[numpy.diff(keys, prepend=-1) != 0]
        self.offsets = numpy.searchsorted(keys >> 32, numpy.arange(2 * self.nodes + 1))
        self.successors = keys.astype(numpy.int32)
        self._keys, self._chains, self._made_at = array("q"), [], []


def _record(reads: list[Location], writes: list[Location], user: int) -> None:
    for location in reads:
        location.record(READ, user)
    for location in writes:
        location.record(WRITE, user)


def _forget(locations: list[Location]) -> None:
    """Break the cycles among locations and in their histories, which the collector cannot see."""
    for location in locations:
        location.history.clear()
        location.neighbours = location.hubs = None
