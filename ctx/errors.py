"""The root of the library's errors, which lives here because ctx imports nothing else of ours."""


class EngineError(RuntimeError):
    """The engine was used in a way that cannot work."""

    __module__ = "depengine"


class DeviceError(EngineError):
    """A GPU is missing or has failed."""

    __module__ = "depengine"
