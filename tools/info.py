"""``depengine info``: what a bug report or a benchmark should say about the machine."""

from __future__ import annotations

import platform
import sys
from importlib.metadata import version

from threadpoolctl import threadpool_info

from ..ctx import num_gpus
from ..engine import COMPILED
from ..engine.settings import usable_cpus


def print_info() -> int:
    has_gil = getattr(sys, "_is_gil_enabled", lambda: True)()
    pools = [f"{pool['num_threads']} ({pool['internal_api']})" for pool in threadpool_info()]
    rows = {
        "depengine": version("depengine"),
        "build": "compiled" if COMPILED else "interpreted (for speed, reinstall with a C compiler)",
        "Python": platform.python_version() + ("" if has_gil else ", free-threaded"),
        "CPUs": usable_cpus(),
        "GPUs": num_gpus(),
        "BLAS threads": ", ".join(pools) or "unknown",
    }
    for name, value in rows.items():
        print(f"{name + ':':<14}{value}")
    return 0
