"""The errors that only the scheduler raises, and the library's logger."""

from __future__ import annotations

import logging

from ...ctx.errors import EngineError

LOGGER = logging.getLogger("depengine")


class DependencyError(EngineError):
    """What was waited for depends on a failure that has already been reported."""

    __module__ = "depengine"


class DeadlockError(EngineError):
    """A wait could never end."""

    __module__ = "depengine"


def closed_error() -> EngineError:
    return EngineError("the engine is closed; push before its `with` block ends, or make another")


def broken_error(cause: BaseException) -> EngineError:
    error = EngineError(
        f"the engine is broken, as {type(cause).__name__} was raised inside its own code; "
        "its unfinished ops will never finish, so make another engine"
    )
    error.__cause__ = cause
    return error


def captured_error(name: str | None) -> EngineError:
    return EngineError(
        f"op {name!r} was captured, so it serves only as a target or argument in the same capture; "
        "use the Op that launch() returns"
    )
