"""Copies the compiled modules into the layout that they have once installed.

Cython finds cimports by installed name, which differs from the layout in the repository.
"""

import ast
import re
from pathlib import Path

from .layout import find_compiled_modules, find_packages

_NO_GC_CLASS = re.compile(r"^@cython\.no_gc\b(?!_).*\n(?:@.*\n)*cdef class (\w+)", re.MULTILINE)
_C_CLASS = re.compile(r"^cdef class (\w+)", re.MULTILINE)


def stage(root: Path, destination: Path) -> None:
    for package in find_packages(root):
        folder = destination.joinpath(*package.split("."))
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "__init__.py").touch()
    for module, source in find_compiled_modules(root).items():
        declarations = source.with_suffix(".pxd").read_text("utf-8")
        copy = destination.joinpath(*module.split("."))
        # Cython could inline only within a module, so `linking` does that instead.
        copy.with_suffix(".pxd").write_text(declarations.replace("def inline ", "def "), "utf-8")
        text = with_no_gc(source, _NO_GC_CLASS.findall(declarations))
        # The interpreted build's checks would slow the compiled one even if they never ran.
        text = re.sub(rb"\bif INTERPRETED\b", b"if False", text)
        text = re.sub(rb"\bif COMPILED\b", b"if True", text)
        copy.with_suffix(".py").write_bytes(without_defaults(text, _C_CLASS.findall(declarations)))


def without_defaults(text: bytes, classes: list[str]) -> bytes:
    """`text` without the class-level defaults of None, 0 and False in each of `classes`.

    In the interpreted build, these defaults give an instance from ``__new__`` its first values.
    C fields start with those values anyway, and a class attribute would hide a field from Python.
    """
    lines = text.splitlines(keepends=True)
    for node in ast.parse(text).body:
        for field in node.body if isinstance(node, ast.ClassDef) and node.name in classes else ():
            value = field.value if isinstance(field, ast.Assign | ast.AnnAssign) else None
            if isinstance(value, ast.Constant) and value.value in (None, 0):
                lines[field.lineno - 1] = b" " * field.col_offset + b"pass\n"
    return b"".join(lines)


def with_no_gc(source: Path, classes: list[str]) -> bytes:
    """The text of `source`, with `@cython.no_gc` on each of `classes`.

    Cython obeys that decorator only in the .py file, where it would make the interpreted build
    depend on Cython. The decorators replace blank lines, so tracebacks keep their line numbers.
    """
    text = source.read_bytes()
    lines = text.splitlines(keepends=True)
    body = ast.parse(text, source).body
    marked = [node for node in body if isinstance(node, ast.ClassDef) and node.name in classes]
    if not marked:
        return text

    for node in marked:
        start = min([node.lineno, *(decorator.lineno for decorator in node.decorator_list)]) - 1
        while start and lines[start - 1].startswith(b"#"):
            start -= 1
        if start < 2 or b"".join(lines[start - 2 : start]).strip():
            raise ValueError(f"{source}:{node.lineno}: a no_gc class needs two blank lines above")
        lines[start - 2 : start] = b"@cython.no_gc\n", b"@cython.cclass\n"

    earlier = body[: body.index(marked[0])]
    imports = [node for node in earlier if isinstance(node, ast.Import | ast.ImportFrom)]
    if not imports:
        raise ValueError(f"{source}: a no_gc class needs an import statement before it")
    row, column = (imports[-1].end_lineno or 1) - 1, imports[-1].end_col_offset
    lines[row] = lines[row][:column] + b"; import cython" + lines[row][column:]
    return b"".join(lines)
