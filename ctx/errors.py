"""The base class of the library's errors. It is here because ctx may not import the engine."""


class EngineError(RuntimeError):
    """The engine was used in a way that cannot work."""

    __module__ = "depengine"


class DeviceError(EngineError):
    """A GPU is missing or has failed."""

    __module__ = "depengine"
