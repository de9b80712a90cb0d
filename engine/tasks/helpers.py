"""The functions of the engine's own tasks, which finish a reduction or pick one of its results.

This module is not compiled, so that its functions have signatures and marks like a user's.
"""

from __future__ import annotations

from typing import Any

from ...ctx.errors import EngineError
from ..arrays.check import passes_results_on
from .marks import In, InOut
from .wrappers import Raised


@passes_results_on
def pick(results: In[tuple[Any, ...]], index: int) -> Any:
    return results[index]


@passes_results_on
def combine(part: In[Any], *targets: InOut[Any]) -> Any:
    """Fold a part's private arrays into the targets. `part` is what `ComputePart` has returned."""
    if part is None:
        raise EngineError("the reduction has nothing to add, as its function did not finish")
    if type(part) is Raised:
        raise part.errors.pop()
    privates, result = part if type(part) is tuple else (part, None)
    return privates.combine_into(targets, result)
