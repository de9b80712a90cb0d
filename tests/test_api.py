import json
import os
import re
import sys
from pathlib import Path

import pytest

import depengine as de
from depengine import operators
from tests.gpu.backends import has_gpu
from tests.support import FREE_THREADED, run, run_script
from tests.surface import surface

ROOT = Path(__file__).parents[1]
REFERENCE = (ROOT / "docs/reference.md").read_text("utf-8").partition("## The command")[0]
GENERATED = {"_cython_support", "_library"}  # The build makes these, so they have no source.
MARKS = {"In", "InOut", "Out", "Sum"}


def rows_of(text, first_column):
    """List the cells of each row, in the tables whose first column has this heading."""
    tables = re.findall(rf"^\| {first_column} \|.*\n.*\n((?:\|.*\n)+)", text, re.MULTILINE)
    lines = "".join(tables).splitlines()
    return [[cell.strip() for cell in re.split(r"(?<!\\)\|", line)[1:-1]] for line in lines]


def rows_with_values():
    """Map each name that gives a value to the Returns and Raises cells of its row."""
    rows = {row[0].strip("`"): row for row in rows_of(REFERENCE, "Name")}
    return {
        spelling.partition("(")[0]: (rows[spelling][1], rows[spelling][3])
        for spelling, thing in surface().items()
        if spelling not in MARKS and ("(" in spelling or not isinstance(thing, type))
    }


def exceptions_under(heading):
    section = REFERENCE.partition(f"### {heading.capitalize()}\n")[2].partition("\n#")[0]
    return {row[0].strip("`") for row in rows_of(section, "Exception")}


@pytest.fixture(scope="module")
def tried(tmp_path_factory):
    """Map each name to the types that it really returned and raised."""
    path = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(ROOT)]))
    result = run(
        [sys.executable, "-m", "tests.trials"],
        cwd=tmp_path_factory.mktemp("trials"),
        env={**os.environ, "PYTHONPATH": path},
    )
    return json.loads(result.stdout)


def test_the_public_names_and_their_signatures_are_those_of_the_reference():
    assert sorted(row[0].strip("`") for row in rows_of(REFERENCE, "Name")) == sorted(surface())


def test_every_name_returns_the_types_that_the_reference_gives(tried):
    given = {name: re.findall("`(.+?)`", cell) for name, (cell, _) in rows_with_values().items()}
    assert [name for name, types in given.items() if not types] == []
    untried = set() if has_gpu() else {"cupy.random.Generator"}  # The model of CuPy lacks it.
    assert {name: sorted(set(types) - untried) for name, types in given.items()} == {
        name: outcomes["returns"] for name, outcomes in tried.items()
    }


def test_every_name_raises_the_exceptions_that_the_reference_gives(tried):
    wrong = {}
    for name, (_, cell) in rows_with_values().items():
        raised, named = set(tried[name]["raises"]), set(re.findall(r"`(\w+Error)`", cell))
        shared = {link: exceptions_under(link) for link in re.findall(r"\[(.+?)\](?!\()", cell)}
        unlisted = raised.difference(named, *shared.values())
        unseen = (named - raised) | {link for link in shared if not shared[link] & raised}
        if unlisted or unseen:
            wrong[name] = {"not listed": unlisted, "not raised": unseen}
    assert wrong == {}


def test_each_shared_set_of_exceptions_is_raised_in_full(tried):
    assert set(tried["Engine.push"]["raises"]) == exceptions_under("push errors")
    of_waits = exceptions_under("wait errors") | exceptions_under("failures")
    assert set(tried["Engine.wait_for_var"]["raises"]) == of_waits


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
    assert issubclass(de.EngineError, RuntimeError)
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
    package = Path(de.__file__).parent
    declared = {
        pxd.relative_to(ROOT).with_suffix("")
        for top in ("ctx", "engine", "operators", "tools")
        for pxd in (ROOT / top).rglob("*.pxd")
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
