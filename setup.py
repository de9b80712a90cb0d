"""Compiles each module that has a .pxd beside it. Everything else is in setup.cfg."""

import os
import shutil
import sys
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CCompilerError, ExecError, PlatformError

FOLDERS = ["engine", "operators", "tools"]

DIRECTIVES = {
    "language_level": 3,
    "annotation_typing": False,  # annotations are for mypy; C types are in the .pxd files
    "auto_pickle": False,
    "freethreading_compatible": True,
}

# The records of pending ops. engine/core/node.py says why.
HIDDEN_FROM_GC = {
    "depengine.engine.core.node",
    "depengine.engine.targets",
    "depengine.engine.arrays.footprint",
    "depengine.engine.arrays.claims",
    "depengine.engine.arrays.index",
    "depengine.engine.trace.records",
    "depengine.operators.buffer",
}

# Cython miscompiles `flag and thing` when the value is used. The last flag makes that an error.
C_FLAGS = ["-O3", "-g0", "-fno-plt", "-Werror=int-to-pointer-cast"]


class BuildAllOrNone(build_ext):
    """Compiled modules share C layouts, so a partial build must leave none behind."""

    def run(self) -> None:
        self.parallel = self.parallel or os.cpu_count()
        try:
            super().run()
        except (CCompilerError, ExecError, PlatformError) as error:
            self.warn(f"depengine will run interpreted, as it could not be compiled: {error}")
            for extension in self.extensions:
                Path(self.get_ext_fullpath(extension.name)).unlink(missing_ok=True)
            self.extensions = []

    def build_extensions(self) -> None:
        from Cython.Build import cythonize
        from Cython.Compiler.Options import get_directive_defaults

        # A class in a .py file cannot take the no_gc decorator, so allow it for a whole module.
        get_directive_defaults()["no_gc"] = False

        # Cython finds cimports by installed name, which differs from the layout on disk.
        staging = Path(self.build_temp, "source")
        for folder in FOLDERS:
            shutil.copytree(folder, staging / "depengine" / folder, dirs_exist_ok=True)
        shutil.copy2("api/__init__.py", staging / "depengine")
        for extension in self.extensions:
            (translated,) = cythonize(
                str(staging / "depengine" / extension.sources[0]),
                include_path=[str(staging)],
                compiler_directives={**DIRECTIVES, "no_gc": extension.name in HIDDEN_FROM_GC},
            )
            extension.sources = translated.sources
        super().build_extensions()


setup(
    cmdclass={"build_ext": BuildAllOrNone},
    ext_modules=[
        Extension(
            ".".join(("depengine", *pxd.with_suffix("").parts)),
            [pxd.with_suffix(".py").as_posix()],
            extra_compile_args=C_FLAGS if sys.platform == "linux" else [],
        )
        for folder in FOLDERS
        for pxd in sorted(Path(folder).rglob("*.pxd"))
    ],
)
