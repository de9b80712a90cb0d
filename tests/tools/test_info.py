import sys

import depengine as de
from tests.support import run


def test_info(tmp_path):
    lines = run([sys.executable, "-m", "depengine", "info"], cwd=tmp_path).stdout.splitlines()
    rows = dict(line.split(":", 1) for line in lines)
    assert list(rows) == ["depengine", "build", "Python", "CPUs", "GPUs", "BLAS threads"]
    assert rows["build"].split()[0] == ("compiled" if de.COMPILED else "interpreted")


def test_no_command_shows_the_usage():
    assert "usage: depengine" in run([sys.executable, "-m", "depengine"], status=2).stderr


def test_the_version_is_the_installed_one(tmp_path):
    output = run([sys.executable, "-m", "depengine", "info"], cwd=tmp_path).stdout
    assert output.split()[:2] == ["depengine:", de.__version__]
