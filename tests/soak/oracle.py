"""What a pusher's steps give when run one by one. It uses nothing of the engine."""

from dataclasses import dataclass

import numpy as np

WIDTH = 4  # of every target
MODULUS = 65521


@dataclass(frozen=True)
class Change:
    """An op that computes one target from another. Each target is a tuple of cell numbers."""

    kind: str
    target: tuple[int, ...]
    source: tuple[int, ...]
    salt: int
    overwrites: bool
    failure: str | None  # the text of what it raises

    def compute(self, target, source):
        if self.kind == "copy":
            return source
        return (source + self.salt + (0 if self.overwrites else 3 * target)) % MODULUS


class Oracle:
    def __init__(self, cells):
        self.cells = np.arange(float(cells))
        self.spoiled = np.zeros(cells, bool)
        self.failures = set()

    def apply(self, change, is_cancelled):
        """Returns the state that its op ends in."""
        target, source = list(change.target), list(change.source)
        if is_cancelled:
            state = "cancelled"
        elif self.spoiled[source if change.overwrites else source + target].any():
            state = "skipped"
        elif change.failure is not None:
            self.failures.add(change.failure)
            state = "failed"
        else:
            self.cells[target] = change.compute(self.cells[target], self.cells[source])
            state = "done"
        self.spoiled[target] = state != "done"
        return state

    def clear(self, target):
        self.spoiled[list(target)] = False

    def look(self, target):
        """Whether a wait raises, and what it then finds."""
        return bool(self.spoiled[list(target)].any()), self.cells[list(target)].tolist()
