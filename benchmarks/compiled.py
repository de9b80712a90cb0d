"""Compiled graphs beside Taskflow, OpenMP, numba.prange, MXNet and plain loops. Linux only."""

import argparse
import os
from collections.abc import Callable

from compiled_graphs import compiling, native, python_steps, stencil, wavefront
from compiled_graphs.timing import WORKERS

import depengine as de

SECTIONS: dict[str, Callable[[argparse.Namespace], None]] = {
    "native": lambda options: native.compare(options.repeats),
    "stencil": lambda options: stencil.compare_with_prange(options.repeats),
    "wavefront": lambda options: wavefront.compare(options.repeats),
    "python": lambda options: python_steps.compare(options.repeats, options.mxnet_python),
    "launches": lambda options: stencil.compare_launches(options.repeats),
    "crowded": lambda options: stencil.compare_when_crowded(options.repeats),
    "compiling": lambda options: compiling.measure(),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"any of {', '.join(SECTIONS)}; by default all")
    parser.add_argument("--mxnet-python", help="a Python with MXNet 1.9.1, for the python section")
    parser.add_argument("--repeats", type=int, default=7)
    options = parser.parse_args()
    sections = options.sections or list(SECTIONS)
    if unknown := [name for name in sections if name not in SECTIONS]:
        parser.error(f"unknown sections: {', '.join(unknown)}; choose from {', '.join(SECTIONS)}")
    if "python" in sections and not options.mxnet_python:
        parser.error("the python section needs --mxnet-python")

    # On a larger machine, busy processes and extra workers would otherwise get cores of their own.
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:WORKERS])
    build = "compiled" if de.COMPILED else "interpreted"
    print(f"depengine is {build}; {WORKERS} workers, medians of {options.repeats}")
    for name in sections:
        print()
        SECTIONS[name](options)


if __name__ == "__main__":
    main()
