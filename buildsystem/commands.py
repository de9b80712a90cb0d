"""The setuptools commands that build the extensions, in parallel and through the cache."""

import multiprocessing
import os
import shutil
import sys
import sysconfig
import tempfile
from concurrent.futures import Executor, ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from pathlib import Path

from setuptools import Extension
from setuptools.command.build import build
from setuptools.command.build_ext import build_ext
from setuptools.errors import CCompilerError, ExecError, PlatformError

from .cache import cached
from .layout import find_compiled_modules
from .staging import stage
from .translation import SUPPORT_MODULE, translate


def c_flags() -> list[str]:
    if sys.platform != "linux":
        return []
    # -O3 takes a quarter longer, and saves under 1% of the instructions of a push.
    level = "-O0" if os.environ.get("DEPENGINE_QUICK_BUILD") == "1" else "-O2"
    # Cython miscompiles `flag and thing` when the value is used, and a cpdef method that is passed
    # as a value. These flags turn both mistakes into errors.
    errors = ["-Werror=int-to-pointer-cast", "-Werror=incompatible-pointer-types"]
    # A module's set-up code is long and runs once, so optimising it would only slow the build.
    set_up = '-DCYTHON_SMALL_CODE=__attribute__((optimize("O0")))'
    # The engine makes its records with `__new__`, which this option would send through a wrapper.
    direct_new = "-DCYTHON_VECTORCALL_TPNEW=0"
    return [level, set_up, direct_new, "-g0", "-fno-plt", *errors]


def extensions() -> list[Extension]:
    """The longest come first, so that no core is left alone with a long one at the end."""
    modules = find_compiled_modules(Path())
    names = sorted(modules, key=lambda name: -modules[name].stat().st_size)
    return [Extension(SUPPORT_MODULE, []), *(_extension(name, modules[name]) for name in names)]


def _extension(name: str, source: Path) -> Extension:
    """A .pxd file may include C files from its own folder."""
    declarations = source.with_suffix(".pxd").read_text("utf-8")
    included = [str(c) for c in sorted(source.parent.glob("*.c")) if f'"{c.name}"' in declarations]
    return Extension(name, [], include_dirs=[str(source.parent)], depends=included)


class BuildAfresh(build):
    """Empties the output folder first, or a deleted module would stay in every later wheel."""

    def run(self) -> None:
        if Path(self.build_lib).resolve().is_relative_to(Path(self.build_base).resolve()):
            shutil.rmtree(self.build_lib, ignore_errors=True)
        super().run()


class BuildAllOrNone(build_ext):
    """Compiled modules share C layouts, so a partial build must leave none behind."""

    extensions: list[Extension]

    def run(self) -> None:
        try:
            super().run()
        except (CCompilerError, ExecError, PlatformError) as error:
            self.warn(f"depengine will run interpreted, as it could not be compiled: {error}")
            for extension in self.extensions:
                Path(self.get_ext_fullpath(extension.name)).unlink(missing_ok=True)
            self.extensions = []

    def build_extensions(self) -> None:
        jobs = int(self.parallel or min(os.cpu_count() or 1, 16))
        spawn = multiprocessing.get_context("spawn")
        with tempfile.TemporaryDirectory() as staged:
            stage(Path(), Path(staged))
            with (
                ProcessPoolExecutor(jobs, spawn, os.chdir, (staged,)) as translators,
                ThreadPoolExecutor(jobs) as threads,
            ):
                # The first error cancels the extensions that have not started.
                list(threads.map(partial(self._build, translators), self.extensions))

    def _build(self, translators: Executor, extension: Extension) -> None:
        cache = Path(os.environ.get("DEPENGINE_BUILD_CACHE") or "build/cache").resolve()
        c_file = translators.submit(translate, extension.name, cache).result()
        target = Path(self.get_ext_fullpath(extension.name))
        tools = [getattr(self.compiler, tool, None) for tool in ("compiler_so", "linker_so")]
        inputs = [sys.version, sysconfig.get_path("include"), repr([tools, c_flags()])]
        inputs += [file.read_text("utf-8") for file in (c_file, *map(Path, extension.depends))]
        library = cached(cache, target.name, inputs, partial(self._compile, extension, c_file))
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(library, target)

    def _compile(self, extension: Extension, c_file: Path, library: Path) -> None:
        # `print` writes the newline separately, which would let two threads share a line.
        sys.stdout.write(f"compiling {extension.name}\n")
        objects = self.compiler.compile(
            [str(c_file)],
            output_dir=str(library.parent),
            include_dirs=extension.include_dirs,
            extra_postargs=c_flags(),
        )
        self.compiler.link_shared_object(
            objects,
            str(library),
            libraries=self.get_libraries(extension),
            export_symbols=self.get_export_symbols(extension),  # type: ignore[no-untyped-call]
        )
