"""Carries the modes that PyTorch and scikit-learn keep for each thread from a call to its task."""

from __future__ import annotations

import sys
from contextlib import ExitStack
from typing import Any

# These are plain data, so that they can go to a cluster. Each is None without its library.
Modes = tuple[tuple[Any, ...] | None, dict[str, Any] | None]

_DEVICES = ("cpu", "cuda")


def current_modes() -> Modes:
    torch, sklearn = sys.modules.get("torch"), sys.modules.get("sklearn")
    # Another thread may be halfway through importing either library.
    return (
        _torch_modes(torch) if hasattr(torch, "autocast") else None,
        sklearn.get_config() if hasattr(sklearn, "get_config") else None,  # type: ignore[union-attr]
    )


def _torch_modes(torch: Any) -> tuple[Any, ...]:
    casts = [torch.is_autocast_enabled(one) and torch.get_autocast_dtype(one) for one in _DEVICES]
    return torch.is_inference_mode_enabled(), torch.is_grad_enabled(), *casts


def call_in_modes(modes: Modes, fn: Any, *args: Any) -> Any:
    now = current_modes()
    if modes == now:
        return fn(*args)
    stack = _entered(modes, now)
    try:
        return fn(*args)
    finally:
        stack.close()  # A `with` would set the error's traceback, which a frozen error refuses.


def _entered(modes: Modes, now: Modes) -> ExitStack:
    (torch_modes, config), (torch_now, config_now) = modes, now
    with ExitStack() as stack:
        if torch_modes and torch_now and torch_modes != torch_now:
            torch = sys.modules["torch"]
            is_inference, needs_grad, *casts = torch_modes
            stack.enter_context(torch.inference_mode(is_inference))
            stack.enter_context(torch.set_grad_enabled(needs_grad))
            for device, cast, cast_now in zip(_DEVICES, casts, torch_now[2:], strict=True):
                if cast != cast_now:
                    stack.enter_context(torch.autocast(device, cast or None, bool(cast)))
        if config and config_now and config != config_now:
            stack.enter_context(sys.modules["sklearn"].config_context(**config))
        return stack.pop_all()
