"""Random keys that depend on who pushed an op and in what order, never on timing."""

from __future__ import annotations

from hashlib import blake2b

from ...ctx.resources import Resource, ResourceRequest

_RANDOM = ResourceRequest.RANDOM


class SeedSequence:
    """Numbers the pushes of one pusher, which is an op or the program since its last seed."""

    def __init__(self, key: int) -> None:
        self.key = key
        self.pushes = 0
        self.draws = 0

    def number(self, resources: tuple[Resource, ...]) -> int:
        """Seed a push's random resources, and return the index from which its own pushes spawn.

        The index is the number of a draw if the push has one, so that other pushes do not shift it.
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
