"""The main module of each run. It starts the recording, and runs the script as Python would."""

from __future__ import annotations

import os
import sys
import types

from ...engine.verify.active import ACTIVE
from ...engine.verify.session import Session


def main() -> None:
    log, seed, patience, *sys.argv = sys.argv[1:]
    path = os.path.abspath(sys.argv[0])
    sys.path.insert(0, os.path.dirname(os.path.realpath(path)))
    with open(path, "rb") as file:
        code = compile(file.read(), path, "exec", dont_inherit=True)
    # Unlike with `runpy`, the module stays in place for the ops that run at exit.
    script = sys.modules["__main__"] = types.ModuleType("__main__")
    script.__file__ = path
    ACTIVE.append(Session(log, int(seed), float(patience)))
    exec(code, vars(script))


if __name__ == "__main__":
    main()
