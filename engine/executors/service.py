"""The interface of anything with threads or state to clean up when an engine ends or forks."""

from typing import Protocol


class Service(Protocol):
    """The caller holds the lock for `after_fork` and `count_threads`, but not for the others."""

    def stop(self) -> None:
        """Tell the threads to end, since all ops have finished or the engine is broken.

        This must be safe to repeat.
        """

    def join(self) -> None:
        """Wait until the threads have ended."""

    def after_fork(self) -> None:
        """Forget the parent's threads."""

    def count_threads(self) -> int: ...
