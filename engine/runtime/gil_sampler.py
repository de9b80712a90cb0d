"""Samples which thread holds the GIL, about 2,000 times a second, from a thread written in C.

Only a compiled build with a GIL may call these functions. The counts never go back to zero.
"""

# mypy: disable-error-code="name-defined,no-any-return"
# ruff: noqa: F821

from __future__ import annotations

from .cpython import IS_ATOMIC

CAN_SAMPLE = IS_ATOMIC


def start_sampling() -> None:
    sampler_add_user()


def stop_sampling() -> None:
    """Undo one call of `start_sampling`. The sampling thread ends once all have been undone."""
    sampler_remove_user()


def samples_taken() -> int:
    return sampler_samples()


def samples_held() -> int:
    """Return in how many samples this thread has held the GIL since it first called this."""
    return sampler_held()


def samples_recording() -> int:
    """Return how many samples `samples_held` has left out because of `set_recording`."""
    return sampler_recording()


def set_recording(is_recording: bool) -> None:
    """Say whether the holder of the GIL is doing work that only a traced program has."""
    sampler_set_recording(is_recording)
