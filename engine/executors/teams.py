"""Lets several of a pool's workers serve one op together, as a compiled graph needs.

A *team* has a *seat* for each worker that it can use. A worker takes a free seat as it would take
a ready op, and stays for a *turn*. Methods need the lock unless they say otherwise.
"""

from __future__ import annotations

from math import inf
from time import perf_counter

from ..core.node import OpNode
from ..core.thread_state import ThreadState

# After a team's turn, ready ops go first for this long. A turn lasts about as long while other work
# waits, so neither side starves.
_YIELD_SECONDS = 0.001


class Team:
    def __init__(self, size: int) -> None:
        self.seats: list[ThreadState | None] = [None] * size
        self.free_seats = size
        self.offered_at = 0  # Ready ops with a lower seq go before the team.

    def is_open(self) -> bool:
        """Whether the team can use more workers. Only code with the lock may make this true."""
        raise NotImplementedError

    def work(self, seat: int, thread: ThreadState) -> None:
        """Take a turn, without the lock."""
        raise NotImplementedError

    def end_turn(self, seat: int) -> None:
        """Note that the worker is about to leave its seat."""
        raise NotImplementedError

    def set_wanted(self, is_wanted: bool) -> None:
        """Say whether other work is waiting for a worker. Turns must then end soon."""
        raise NotImplementedError

    def abort(self, reason: str) -> None:
        """Fail the op, as no worker will come."""
        raise NotImplementedError


class Teams:
    """The teams of one pool that are open or have workers. They take turns in this order."""

    def __init__(self) -> None:
        self.members: list[Team] = []
        self._yields_until = inf

    def add(self, team: Team, place: int) -> None:
        team.offered_at = place
        if team not in self.members:
            self.members.append(team)

    def choose(self, first_ready: OpNode | None) -> Team | None:
        """Return the team that a worker should join, or None if the first ready op goes first."""
        for team in self.members:
            if _vacancies_of(team):
                return team if first_ready is None or self._precedes(team, first_ready) else None
        return None

    def _precedes(self, team: Team, op: OpNode) -> bool:
        if op.spec.priority > 0:  # A team has the default priority.
            return False
        return op.seq >= team.offered_at or perf_counter() > self._yields_until

    def join(self, team: Team, thread: ThreadState) -> int:
        seat = team.seats.index(None)
        team.seats[seat] = thread
        team.free_seats -= 1
        return seat

    def leave(self, team: Team, seat: int, pushes: int) -> None:
        team.end_turn(seat)
        team.seats[seat] = None
        team.free_seats += 1
        self.members.remove(team)
        if team.is_open() or team.free_seats < len(team.seats):
            self.add(team, pushes)
        self._yields_until = perf_counter() + _YIELD_SECONDS

    def vacancies(self) -> int:
        """Count the seats that wait for a worker, and forget the teams that are done."""
        total = 0
        for index in range(len(self.members) - 1, -1, -1):
            team: Team = self.members[index]
            total += _vacancies_of(team)
            if team.free_seats == len(team.seats) and not team.is_open():
                del self.members[index]
        return total

    def share_out(self, unserved: int) -> None:
        """Tell each team whether other work is waiting for a worker.

        `unserved` counts the ops and seats that have no worker coming, including the team's own.
        """
        for team in self.members:
            team.set_wanted(unserved > _vacancies_of(team))


def _vacancies_of(team: Team) -> int:
    return team.free_seats if team.free_seats and team.is_open() else 0
