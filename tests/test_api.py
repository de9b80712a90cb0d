import re
from pathlib import Path

import pytest

import depengine as de
from depengine import operators
from tests.support import FREE_THREADED, run_script
from tests.surface import surface

REFERENCE = Path(__file__).parents[1] / "docs/reference.md"
GENERATED = {"_cython_support", "_library"}  # The build makes these, so they have no source.


def test_the_public_names_and_their_signatures_are_those_of_the_reference():
    python = REFERENCE.read_text("utf-8").partition("## The command")[0]
    assert sorted(re.findall(r"^\| `(.+?)` \|", python, re.MULTILINE)) == sorted(surface())


def test_every_public_name_has_a_docstring():
    named = surface().items()
    assert [name for name, thing in named if thing is not None and not thing.__doc__] == []


def test_every_public_class_prints_helpfully():
    kinds = [thing for thing in surface().values() if isinstance(thing, type)]
    silent = [kind for kind in kinds if kind.__repr__ is object.__repr__]
    assert silent == [operators.CustomStatefulOp]  # whose subclasses are the user's


def test_compiled_modules_come_with_their_source_for_editors():
    package = Path(de.__file__).parent
    assert (package / "py.typed").exists()
    for file in package.rglob("*.so"):
        name = file.name.split(".")[0]
        assert name in GENERATED or file.with_name(f"{name}.py").exists()


def test_every_error_is_an_engine_error():
    for error in (de.DeadlockError, de.DependencyError, de.DeviceError):
        assert issubclass(error, de.EngineError)


def test_importing_starts_and_loads_nothing():
    result = run_script("""
        import logging
        print(threading.active_count(), logging.getLogger("depengine").handlers)
        print(*{"cupy", "trio", "dask", "distributed", "rich"} & set(sys.modules))
    """)
    assert result.stdout == "1 []\n\n"


def test_the_hot_path_is_compiled_whole_or_not_at_all():
    root, package = Path(__file__).parents[1], Path(de.__file__).parent
    declared = {
        pxd.relative_to(root).with_suffix("")
        for top in ("ctx", "engine", "operators", "tools")
        for pxd in (root / top).rglob("*.pxd")
    }
    built = {
        file.relative_to(package).with_name(file.name.split(".")[0])
        for file in package.rglob("*.so")
    }
    assert built == ({*declared, *map(Path, GENERATED)} if de.COMPILED else set())


@pytest.mark.skipif(not FREE_THREADED, reason="needs a free-threaded Python")
def test_the_gil_stays_off():
    source = (
        "import depengine.operators, depengine.tools.trace.commands; print(sys._is_gil_enabled())"
    )
    assert run_script(source).stdout == "False\n"
