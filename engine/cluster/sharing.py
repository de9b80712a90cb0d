"""Sends a large array once for all the tasks that read it at one time.

The copy on the cluster stays valid while any of those tasks is unfinished, because only another
remote task can change the array during that time. Such a task calls `SharedArrays.outdate`.
"""

from __future__ import annotations

import threading
from typing import TYPE_CHECKING, Any

from . import remote
from .tiles import identity
from .versions import Version, submit
from .views import copy_to_send

if TYPE_CHECKING:
    from distributed import Client

    from ..arrays.claims import Claim


class SharedArray:
    def __init__(self, extent: tuple[int, int], view: object, version: Version) -> None:
        self.extent = extent
        self.view = view
        self.version = version
        self.readers = 0


class SharedArrays:
    """The arrays that are now shared. Any thread may call any method, without the engine's lock."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._mutex = threading.Lock()
        self._arrays: dict[tuple[int, int], SharedArray] = {}

    def borrow(self, claim: Claim, view: Any, borrowed: list[SharedArray]) -> Version:
        """Return the cluster's copy of `view`, sending it if need be, and add it to `borrowed`."""
        extent = claim.start, claim.end
        with self._mutex:
            array = self._arrays.get(extent)
            if array is None or array.view != identity(view):
                outputs = remote.Outputs([copy_to_send(view)])
                future = submit(self._client, "array", remote.keep, outputs)
                array = self._arrays[extent] = SharedArray(
                    extent, identity(view), Version(future, 0, -1)
                )
            array.readers += 1
            borrowed.append(array)
            return array.version

    def give_back(self, borrowed: list[SharedArray]) -> None:
        with self._mutex:
            while borrowed:
                array = borrowed.pop()
                array.readers -= 1
                if not array.readers and self._arrays.get(array.extent) is array:
                    del self._arrays[array.extent]

    def outdate(self, claim: Claim) -> None:
        """Stop sharing the array that `claim` writes.

        Only the same extent matters, as a writer of any other waits for the readers to finish.
        """
        with self._mutex:
            self._arrays.pop((claim.start, claim.end), None)
