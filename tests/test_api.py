from pathlib import Path

import pytest

import depengine as de
from tests.support import FREE_THREADED, run_script

EXPORTS = """
    COMPILED Engine FnProperty Graph Group Op OpContext Var
    In InOut Out Task clear_failure copy current_engine current_op set_default_engine task wait
    Context DevMask DeviceType Resource ResourceRequest RunContext SyncedGPUAuxStream
    cpu cpu_pinned current_context empty gpu num_gpus
    counter mark span
    DeadlockError DependencyError DeviceError EngineError
"""


def test_the_exports_are_these_and_documented():
    assert sorted(de.__all__) == sorted(EXPORTS.split())
    assert [name for name in de.__all__ if not getattr(de, name).__doc__] == []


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
    root = Path(__file__).parents[1]
    declared = {
        pxd.stem for top in ("engine", "operators", "tools") for pxd in (root / top).rglob("*.pxd")
    }
    built = {file.name.split(".")[0] for file in Path(de.__file__).parent.rglob("*.so")}
    assert built == (declared if de.COMPILED else set())


@pytest.mark.skipif(not FREE_THREADED, reason="needs a free-threaded Python")
def test_the_gil_stays_off():
    source = (
        "import depengine.operators, depengine.tools.trace.commands; print(sys._is_gil_enabled())"
    )
    assert run_script(source).stdout == "False\n"
