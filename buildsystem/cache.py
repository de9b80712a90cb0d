"""Keeps the results of build steps under a hash of their inputs.

Timestamps would not do, because a switch of branches changes them without changing most files.
"""

import hashlib
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path


def cached(
    cache: Path, name: str, inputs: Iterable[str | bytes], make: Callable[[Path], object]
) -> Path:
    """Return the file that `make` writes for these inputs. `make` runs only if it is not cached."""
    digest = hashlib.sha256(repr(list(inputs)).encode()).hexdigest()[:20]
    result = cache / digest / name
    if not result.exists():
        result.parent.mkdir(parents=True, exist_ok=True)
        # An interrupted step must not leave half a file for the next build to find.
        with tempfile.TemporaryDirectory(dir=result.parent) as scratch:
            make(Path(scratch, name))
            Path(scratch, name).replace(result)
    return result
