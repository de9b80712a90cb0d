"""The errors that only the scheduler raises, and the library's logger."""

import logging

from ...ctx.errors import EngineError

LOGGER = logging.getLogger("depengine")


class DependencyError(EngineError):
    """What was waited for is spoiled by a failure that has already been reported."""

    __module__ = "depengine"


class DeadlockError(EngineError):
    """A wait could never end."""

    __module__ = "depengine"
