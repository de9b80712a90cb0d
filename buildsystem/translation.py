"""Turns a staged module into C.

This runs in worker processes whose current folder is the staged tree. Cython records paths relative
to that folder, so tracebacks name the installed files, and the C is the same in every checkout.
"""

import gc
from functools import partial
from pathlib import Path

from .cache import cached

# Cython's support code is compiled once into this extension, instead of into every module.
SUPPORT_MODULE = "depengine._cython_support"

DIRECTIVES = {
    "language_level": 3,
    "annotation_typing": False,  # Annotations are for mypy. C types are in the .pxd files.
    "auto_pickle": False,
    "freethreading_compatible": True,
    "emit_code_comments": False,  # Otherwise rewording a comment would change the C.
}


def translate(module: str, cache: Path) -> Path:
    """The module's C file, which suits every Python version."""
    import Cython

    # Any .pxd counts as an input. The C compiler, which is far slower, runs only if the C changed.
    files = sorted(Path().rglob("*.pxd"))
    if module != SUPPORT_MODULE:
        files.append(_source_of(module))
    inputs = [Cython.__version__, Path(__file__).read_text("utf-8")]
    inputs += [f"{file}\n{file.read_text('utf-8')}" for file in files]
    return cached(cache, f"{module}.c", inputs, partial(_run_cython, module))


def _source_of(module: str) -> Path:
    return Path(*module.split(".")).with_suffix(".py")


def _run_cython(module: str, c_file: Path) -> None:
    from Cython.Build.SharedModule import generate_shared_module
    from Cython.Compiler.Main import compile_single
    from Cython.Compiler.Options import CompilationOptions

    gc.set_threshold(500_000)  # Frequent collections would take a fifth of Cython's time.
    options = partial(CompilationOptions, compiler_directives=DIRECTIVES, include_path=["."])
    if module == SUPPORT_MODULE:
        failed, _ = generate_shared_module(
            options(module_name=module, shared_c_file_path=str(c_file))
        )
    else:
        settings = options(output_file=str(c_file), shared_utility_qualified_name=SUPPORT_MODULE)
        failed = compile_single(str(_source_of(module)), settings, module).num_errors
    if failed:
        raise RuntimeError(f"Cython could not translate {module}. Its errors are above.")
