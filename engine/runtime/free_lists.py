"""Keeps the memory of freed records for the next ones, which is a third of malloc's work.

Cython's own free lists serve no class that has a base.
"""

# mypy: disable-error-code="name-defined"
# ruff: noqa: F821

from __future__ import annotations

from .cpython import COMPILED


def use_free_lists(*classes: type) -> None:
    """Each is a compiled class that is hidden from the collector, or else a Python class.

    A compiled subclass inherits this, so it must be small and hidden too. An instance of a Python
    class may begin untracked, so its maker must see that `gc_track` is called.
    """
    if COMPILED:
        for cls in classes:
            install_free_list(cls)
