"""The build, run on a project of a few small modules."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import depengine as de
from tests.support import run

ROOT = Path(__file__).parents[1]


pytestmark = pytest.mark.skipif(not de.COMPILED, reason="needs a C compiler")

FILES = {
    "setup.cfg": "[metadata]\nname = depengine\n[options]\npackage_dir =\n    depengine = api\n",
    "api/__init__.py": "",
    "api/inner/__init__.py": "",
    "api/inner/box.pxd": (
        "cimport cython\n"
        "@cython.no_gc\n@cython.final\ncdef class Hidden:\n    cdef public object item\n"
        "cdef class Seen:\n    cdef public object item\n"
    ),
    "api/inner/box.py": (
        "from __future__ import annotations\n\n\n"
        "# A comment may stand here.\nclass Hidden:\n    def fail(self):\n        raise KeyError\n"
        "\n\nclass Seen:\n    item: object = None\n"
    ),
    "api/box.pxd": "from .inner.box cimport Seen\ncpdef item_of(Seen seen)\n",
    "api/box.py": "def item_of(seen):\n    return seen.item\n",
    "api/alone.pxd": "",
    "api/alone.py": "VALUE = 1\n",
}


class Project:
    def __init__(self, root):
        self.root = root

    def edit(self, name, old, new):
        (self.root / name).write_text((self.root / name).read_text().replace(old, new))

    def build(self, **variables):
        """The modules that the C compiler was run on."""
        env = {**os.environ, "DEPENGINE_QUICK_BUILD": "1", **variables}
        command = [sys.executable, "setup.py", "build", "--build-lib", "build/lib"]
        result = subprocess.run(command, cwd=self.root, env=env, capture_output=True, text=True)
        if result.returncode:
            raise BuildError(result.stderr)
        return set(re.findall(r"compiling depengine\.([\w.]+)", result.stdout))

    def output_of(self, code):
        return run([sys.executable, "-S", "-c", code], cwd=self.root / "build/lib").stdout

    def built(self, pattern):
        return list((self.root / "build/lib").rglob(pattern))


class BuildError(Exception):
    pass


@pytest.fixture(scope="module")
def built_once(tmp_path_factory):
    root = tmp_path_factory.mktemp("project")
    shutil.copy(ROOT / "setup.py", root)
    shutil.copytree(ROOT / "buildsystem", root / "buildsystem")
    for name, text in FILES.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    assert Project(root).build() == {"_cython_support", "_library", "alone", "box", "inner.box"}
    return root


@pytest.fixture
def project(built_once, tmp_path):
    return Project(shutil.copytree(built_once, tmp_path / "project"))


def test_an_edit_compiles_only_its_module_even_in_a_moved_checkout(project):
    project.edit("api/alone.py", "1", "2")
    project.edit("api/box.py", "seen.item", "seen.item  # Comments do not count.")
    assert project.build() == {"alone"}
    assert project.output_of("from depengine import alone; print(alone.VALUE)") == "2\n"


def test_a_new_field_compiles_the_modules_that_cimport_its_class(project):
    project.edit("api/inner/box.pxd", "class Seen:\n", "class Seen:\n    cdef long first\n")
    assert project.build() == {"box", "inner.box"}
    code = "from depengine import box, inner; s = inner.box.Seen(); s.item = 7"
    assert project.output_of(f"{code}; print(box.item_of(s))") == "7\n"


def test_a_deleted_module_leaves_nothing_behind(project):
    for suffix in ("py", "pxd"):
        (project.root / f"api/alone.{suffix}").unlink()
    assert project.build() == {"_library"}
    assert project.built("alone*") == []


@pytest.mark.parametrize("compiler", ["missing", "fails on one module"])
def test_a_failed_compilation_leaves_everything_interpreted(project, compiler):
    if compiler == "missing":
        project.build(CC="no-compiler")
    else:
        (project.root / "api/alone.pxd").write_text('cdef extern from "missing.h":\n    pass\n')
        project.build()
    assert project.built("*.so") == []
    assert project.output_of("from depengine import alone; print(alone.VALUE)") == "1\n"


def test_calls_between_modules_are_inlined_and_still_reach_overrides(project):
    shapes = {
        "shape.pxd": "cdef class Shape:\n    cpdef sides(self)\n    cpdef inline twice(self)\n",
        "shape.py": (
            "class Shape:\n    def sides(self):\n        return 0\n\n"
            "    def twice(self):\n        return 2 * self.sides()\n"
        ),
        "square.pxd": (
            "from .shape cimport Shape\n"
            "cdef class Square(Shape):\n    cpdef sides(self)\n"
            "cpdef inline count(Shape shape)\n"
        ),
        "square.py": (
            "from .shape import Shape\n\n\n"
            "class Square(Shape):\n    def sides(self):\n        return 4\n\n\n"
            "def count(shape):\n    return shape.twice()\n"
        ),
    }
    for name, text in shapes.items():
        (project.root / "api" / name).write_text(text)
    project.build(DEPENGINE_QUICK_BUILD="0")
    output = project.output_of(
        "from depengine.shape import Shape\n"
        "from depengine.square import Square, count\n"
        "class Triangle(Square):\n"
        "    def sides(self): return 3\n"
        "    def twice(self): return 'an inline method was overridden'\n"
        "print(count(Shape()), count(Square()), count(Triangle()))"
    )
    assert output == "0 8 6\n"


def test_a_mistake_in_a_pxd_fails_the_build(project):
    project.edit("api/box.pxd", "Seen seen", "Unknown seen")
    with pytest.raises(BuildError, match=r"could not translate depengine\.box"):
        project.build()


def test_no_gc_hides_only_its_class_and_moves_no_line(project):
    output = project.output_of(
        "import gc, traceback\n"
        "from depengine.inner.box import Hidden, Seen\n"
        "print(gc.is_tracked(Hidden()), gc.is_tracked(Seen()))\n"
        "try: Hidden().fail()\n"
        "except KeyError as error: frame = traceback.extract_tb(error.__traceback__)[-1]\n"
        "print(frame.filename, frame.line)"
    )
    assert output == "False True\ndepengine/inner/box.py raise KeyError\n"


def test_a_class_level_default_does_not_hide_its_field(project):
    output = project.output_of(
        "from depengine.box import item_of\n"
        "from depengine.inner.box import Seen\n"
        "seen = Seen.__new__(Seen); print(seen.item)\n"
        "seen.item = 1; print(seen.item, item_of(seen))"
    )
    assert output == "None\n1 1\n"


def test_a_no_gc_class_without_room_for_its_decorators_is_refused(project):
    project.edit("api/inner/box.py", "\n\n\n#", "\n#")
    with pytest.raises(BuildError, match=r"box\.py:3: a no_gc class needs two blank lines"):
        project.build()
