"""Connects setuptools to the code in buildsystem/. The metadata is in setup.cfg."""

import sys
from pathlib import Path

from setuptools import setup

# A build frontend does not put the project on the path.
sys.path.insert(0, str(Path(__file__).resolve().parent))

from buildsystem.commands import BuildAfresh, BuildAllOrNone, extensions
from buildsystem.layout import find_packages

# The processes that run Cython import this file again.
if __name__ == "__main__":
    setup(
        packages=list(find_packages(Path())),
        ext_modules=extensions(),
        cmdclass={"build": BuildAfresh, "build_ext": BuildAllOrNone},
    )
