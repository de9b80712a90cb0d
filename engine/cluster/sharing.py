"""Sends a large array once for all the tasks that read it at one time.

While one of them is unfinished, only another remote task can change the array.
"""

from __future__ import annotations

import threading
from typing import TYPE_CHECKING, Any

from . import remote
from .tiles import identity
from .versions import Version, submit

if TYPE_CHECKING:
    from distributed import Client

    from ..arrays.claims import Claim


class Loan:
    def __init__(self, extent: tuple[int, int], view: object, version: Version) -> None:
        self.extent = extent
        self.view = view
        self.version = version
        self.readers = 0


class Shared:
    """Any thread may call any method, without the engine's lock."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._mutex = threading.Lock()
        self._loans: dict[tuple[int, int], Loan] = {}

    def borrow(self, claim: Claim, view: Any, borrowed: list[Loan]) -> Version:
        extent = claim.start, claim.end
        with self._mutex:
            loan = self._loans.get(extent)
            if loan is None or loan.view != identity(view):
                future = submit(self._client, "array", remote.keep, remote.Outputs([view.copy()]))
                loan = self._loans[extent] = Loan(extent, identity(view), Version(future, 0, -1))
            loan.readers += 1
            borrowed.append(loan)
            return loan.version

    def give_back(self, borrowed: list[Loan]) -> None:
        with self._mutex:
            while borrowed:
                loan = borrowed.pop()
                loan.readers -= 1
                if not loan.readers and self._loans.get(loan.extent) is loan:
                    del self._loans[loan.extent]

    def outdate(self, claim: Claim) -> None:
        """A writer of any other extent starts only once the readers have finished."""
        with self._mutex:
            self._loans.pop((claim.start, claim.end), None)
