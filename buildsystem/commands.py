"""The setuptools commands that build the extensions, in parallel and through the cache."""

import multiprocessing
import os
import shutil
import sys
import sysconfig
import tempfile
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from pathlib import Path

from setuptools import Extension
from setuptools.command.build import build
from setuptools.command.build_ext import build_ext
from setuptools.errors import CCompilerError, ExecError, PlatformError

from .cache import cached
from .layout import find_compiled_modules
from .linking import (
    LIBRARY_MODULE,
    Program,
    init_function,
    inline_names,
    library_source,
    loader_source,
    with_inlining,
)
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
    return [level, set_up, direct_new, "-g0", "-fno-plt", "-fvisibility=hidden", *errors]


def inlining_flags(compiler: str) -> list[str]:
    """Return the flags for link-time optimisation, which only GCC's linker is sure to support."""
    if os.environ.get("DEPENGINE_QUICK_BUILD") == "1" or not compiler.endswith("gcc"):
        return []
    # Forced inlining would use up the default limits, and leave small helpers as calls.
    return ["-flto=auto", "--param=large-function-insns=100000", "--param=inline-unit-growth=150"]


def extensions() -> list[Extension]:
    """List the extensions: Cython's support code, one library of all modules, and their loaders."""
    names = [SUPPORT_MODULE, LIBRARY_MODULE, *find_compiled_modules(Path())]
    return [Extension(name, []) for name in names]


class BuildAfresh(build):
    """Empties the output folder first, or a deleted module would stay in every later wheel."""

    def run(self) -> None:
        if Path(self.build_lib).resolve().is_relative_to(Path(self.build_base).resolve()):
            shutil.rmtree(self.build_lib, ignore_errors=True)
        super().run()


class BuildAllOrNone(build_ext):
    """Builds every extension or none. They share C layouts, so a partial build would not work."""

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
        self._cache = Path(os.environ.get("DEPENGINE_BUILD_CACHE") or "build/cache").resolve()
        jobs = int(self.parallel or min(os.cpu_count() or 1, 16))
        sources = find_compiled_modules(Path())
        # The largest modules come first, so that the build does not end with one busy core.
        modules = sorted(sources, key=lambda name: -sources[name].stat().st_size)
        # A missing compiler shows here, before the slow translation.
        with ThreadPoolExecutor(jobs) as threads:
            list(threads.map(self._build_loader, modules))
        support, *texts = self._translate([SUPPORT_MODULE, *modules], jobs)
        self._link(SUPPORT_MODULE, [self._compile(SUPPORT_MODULE, support)])

        inlining = inlining_flags(getattr(self.compiler, "compiler_so", [""])[0])
        program = Program(texts)
        c_files = {file for source in sources.values() for file in source.parent.glob("*.c")}

        def compile_module(module: str, text: str) -> Path:
            renaming = f"#define PyInit_{module.rpartition('.')[2]} {init_function(module)}\n"
            text = _with_c_files(program.with_direct_calls(text), c_files)
            names = inline_names(sources[module].with_suffix(".pxd").read_text("utf-8"))
            if names and inlining:
                return self._compile(module, renaming + with_inlining(text, names), inlining)
            return self._compile(module, renaming + text)

        with ThreadPoolExecutor(jobs) as threads:
            # The first error cancels the modules that have not started.
            objects = list(threads.map(compile_module, modules, texts))
        objects.append(self._compile(LIBRARY_MODULE, library_source(sorted(modules))))
        self._link(LIBRARY_MODULE, sorted(objects), inlining)

    def _build_loader(self, module: str) -> None:
        self._link(module, [self._compile(f"the loader of {module}", loader_source(module))])

    def _translate(self, modules: list[str], jobs: int) -> list[str]:
        spawn = multiprocessing.get_context("spawn")
        with tempfile.TemporaryDirectory() as staged:
            stage(Path(), Path(staged))
            with ProcessPoolExecutor(jobs, spawn, os.chdir, (staged,)) as translators:
                c_files = translators.map(partial(translate, cache=self._cache), modules)
                return [c_file.read_text("utf-8") for c_file in c_files]

    def _settings(self, flags: Sequence[str]) -> str:
        tools = [getattr(self.compiler, tool, None) for tool in ("compiler_so", "linker_so")]
        return repr([sys.version, sysconfig.get_path("include"), tools, c_flags(), flags])

    def _compile(self, title: str, text: str, flags: Sequence[str] = ()) -> Path:
        def make(target: Path) -> None:
            # `print` writes the newline separately, which would let two threads share a line.
            sys.stdout.write(f"compiling {title}\n")
            c_file = target.with_name(f"{title.split()[-1]}.c")
            c_file.write_text(text, "utf-8")
            (made,) = self.compiler.compile(
                [str(c_file)], output_dir=str(target.parent), extra_postargs=[*c_flags(), *flags]
            )
            Path(made).replace(target)

        name = f"module{self.compiler.obj_extension}"
        return cached(self._cache, name, [self._settings(flags), text], make)

    def _link(self, module: str, objects: list[Path], flags: Sequence[str] = ()) -> None:
        extension, target = Extension(module, []), Path(self.get_ext_fullpath(module))

        def make(library: Path) -> None:
            self.compiler.link_shared_object(
                [str(file) for file in objects],
                str(library),
                libraries=self.get_libraries(extension),
                export_symbols=self.get_export_symbols(extension),  # type: ignore[no-untyped-call]
                extra_postargs=[*c_flags(), *flags],
            )

        # An object's folder is named after the hash of its inputs.
        inputs = [self._settings(flags), *(file.parent.name for file in objects)]
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(cached(self._cache, target.name, inputs, make), target)


def _with_c_files(text: str, c_files: set[Path]) -> str:
    """Paste in the C files that a .pxd includes, so that a change to them changes the cache key."""
    for c_file in c_files:
        text = text.replace(f'#include "{c_file.name}"', c_file.read_text("utf-8"))
    return text
