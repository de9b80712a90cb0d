"""Makes a RecursionError come early, where it does no harm."""

_FRAMES = 32  # The engine's own calls around an op go less deep than this.


def require_stack(frames: int = _FRAMES) -> None:
    if frames:
        require_stack(frames - 1)
