"""The errors that only the scheduler raises, and the library's logger."""

from __future__ import annotations

import logging
import sys

from ...ctx.errors import EngineError

LOGGER = logging.getLogger("depengine")


def log_to_stderr_too() -> None:
    """Send the log to stderr too, since a handler may discard it after `logging.shutdown`."""
    handlers: list[logging.Handler] = []
    logger: logging.Logger | None = LOGGER
    while logger is not None:
        handlers += [one for one in logger.handlers if not isinstance(one, logging.NullHandler)]
        logger = logger.parent if logger.propagate else None
    # With no handler, `logging` uses stderr itself, unless a NullHandler asks for silence.
    if handlers and not any(getattr(one, "stream", None) is sys.stderr for one in handlers):
        LOGGER.addHandler(logging.StreamHandler())


class DependencyError(EngineError):
    """The target of a wait depends on a failure that has already been reported."""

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
