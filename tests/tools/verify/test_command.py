"""How the command treats its user and the script."""

import os
import re
import shlex
import signal
import subprocess

import pytest

from tests.support import TIMEOUT, run
from tests.test_docs import ROOT, code_of
from tests.tools.verify.scripts import COMMAND, verify, write


def test_help_warns_of_side_effects():
    assert "several times, side effects included" in " ".join(run([*COMMAND, "-h"]).stdout.split())


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["absent.py"], "absent.py: No such file"),
        (["."], "Is a directory"),
        ([], "required: script;"),
        (["--orders", "0", "x.py"], "from 1 up"),
        (["--timeout", "nan", "x.py"], "positive number"),
        (["--fast", "x.py"], "--fast"),
    ],
)
def test_a_mistake_gives_one_line(arguments, expected, tmp_path):
    (line,) = run([*COMMAND, *arguments], 2, cwd=tmp_path).stderr.splitlines()
    assert expected in line


def test_the_manuals_example_prints_what_it_says_and_the_seed_repeats_it(tmp_path):
    page = ROOT / "docs/verify.md"
    (tmp_path / "race.py").write_text(code_of(page), "utf-8")
    output = verify("race.py", 1, cwd=tmp_path).replace(f"{tmp_path}/", "")
    assert output.split() == code_of(page, "text").split()
    again = shlex.split(re.search("To repeat it: depengine verify (.*)", output)[1])
    assert run([*COMMAND, *again], 1, cwd=tmp_path).stdout.replace(f"{tmp_path}/", "") == output


def test_every_run_gets_the_arguments_the_input_and_the_scripts_folder(tmp_path):
    (tmp_path / "beside.py").touch()
    source = """
        import beside
        assert (__name__, sys.argv[1:], sys.stdin.read()) == ("__main__", ["--seed", "x"], "text")
        total(a)
    """
    command = [*COMMAND, "--orders", "1", str(write(tmp_path, source)), "--seed", "x"]
    progress = run(command, input="text").stderr.splitlines()
    assert [line for line in progress if " of " in line and "ops" not in line] == [
        "Serial run 1 of 2",
        "Serial run 2 of 2",
        "Order 1 of 1",
    ]


def test_a_scripts_error_is_shown_as_plain_text(tmp_path):
    output = verify(write(tmp_path, r"raise ValueError('[red]\x1b[2J')"), 2)
    assert "exited with status 1 in serial mode" in output and r"[red]\x1b[2J" in output


def test_a_failure_in_one_order_gives_its_seed(tmp_path):
    output = verify(write(tmp_path, "fill(a, 1)\nassert a[0] == 1"), 2)
    assert "AssertionError" in output and "--seed 1" in output


def test_a_script_without_ops_cannot_be_judged(tmp_path):
    assert "no op" in verify(write(tmp_path, ""), 2)


def test_a_script_that_never_ends_is_stopped(tmp_path):
    path = write(tmp_path, "threading.Event().wait(100)")
    assert "did not end within 0.2 s" in verify(path, 2, "--timeout", "0.2")


def test_a_cluster_is_not_used(tmp_path):
    pytest.importorskip("distributed")
    source = """
        import distributed
        with distributed.Client(processes=False, n_workers=0, dashboard_address=None) as client:
            with de.Engine(cluster=client):
                total(a)
    """
    assert "compared 1 op" in verify(write(tmp_path, source), 0, "--orders", "1")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_ends_the_script_and_leaves_no_files(number, tmp_path):
    os.mkfifo(tmp_path / "started")
    (temporary := tmp_path / "temporary").mkdir()
    source = """
        with open("started", "w") as file:
            file.write(str(os.getpid()))
        threading.Event().wait(100)
    """
    with subprocess.Popen(
        [*COMMAND, str(write(tmp_path, source))],
        cwd=tmp_path,
        env={**os.environ, "TMPDIR": str(temporary)},
        stderr=subprocess.PIPE,
        text=True,
    ) as command:
        script = int((tmp_path / "started").read_text())
        command.send_signal(number)
        errors = command.communicate(timeout=TIMEOUT)[1]
    assert command.returncode == 128 + number and "Traceback" not in errors
    assert list(temporary.iterdir()) == []
    with pytest.raises(ProcessLookupError):
        os.kill(script, 0)
