"""Random keys that depend on who pushed an op and in what order, never on timing."""

from __future__ import annotations

from hashlib import blake2b

from ...ctx.resources import Resource, ResourceRequest


class Lineage:
    """Numbers the pushes of one pusher: the program since its last seed, or one op."""

    def __init__(self, key: int) -> None:
        self.key = key
        self.pushes = 0
        self.draws = 0

    def number(self, resources: tuple[Resource, ...]) -> int:
        """Seed a push's random resources, and return what its own lineage will descend from.

        That is a draw's number if it has one, so that other pushes do not shift it.
        """
        self.pushes += 1
        index = -self.pushes
        for resource in resources:
            if resource._request is ResourceRequest.RANDOM:
                resource._seed = (self.key, self.draws)
                index = self.draws
                self.draws += 1
        return index

    def descend(self, index: int) -> Lineage:
        digest = blake2b(f"{self.key:x} {index}".encode(), digest_size=16).digest()
        return Lineage(int.from_bytes(digest))
