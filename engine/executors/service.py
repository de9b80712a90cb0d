"""The interface of whatever has threads or state to look after when an engine ends or forks."""

from typing import Protocol


class Service(Protocol):
    """No method is called with the lock."""

    def stop(self) -> None:
        """All ops have finished, or the engine is broken. Tell the threads to end.

        This must be safe to repeat.
        """

    def join(self) -> None:
        """Wait until the threads have ended."""

    def after_fork(self) -> None:
        """Forget the parent's threads."""

    def count_threads(self) -> int: ...
