"""Random keys that depend on who pushed an op and in what order, never on timing."""

from __future__ import annotations

from hashlib import blake2b

from ...ctx.resources import Resource, ResourceRequest

_RANDOM = ResourceRequest.RANDOM


class SeedSequence:
    """Numbers the pushes of one op, or those of the program since it last called ``seed``."""

    def __init__(self, key: int) -> None:
        self.key = key
        self.pushes = 0
        self.draws = 0

    def number(self, resources: tuple[Resource, ...]) -> int:
        """Seed a new op's random resources, and return the index to give `spawn` for its pushes.

        If the op has a random resource, the index is the number of that draw. Ops without random
        resources then do not shift it.
        """
        self.pushes += 1
        index = -self.pushes
        for resource in resources:
            if resource._request is _RANDOM:
                resource._seed = (self.key, self.draws)
                index = self.draws
                self.draws += resource._draws
        return index

    def spawn(self, index: int) -> SeedSequence:
        digest = blake2b(f"{self.key:x} {index}".encode(), digest_size=16).digest()
        return SeedSequence(int.from_bytes(digest))
