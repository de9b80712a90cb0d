"""Says whether this process is being verified.

A program that is not being verified imports no other module of this package.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .session import Session

ACTIVE: list[Session] = []  # It has one item at most.


def active_session() -> Session | None:
    return ACTIVE[0] if ACTIVE else None
