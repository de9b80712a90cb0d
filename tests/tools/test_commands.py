import json
import os
import sys
import textwrap

import pytest

from depengine.tools.command import main
from tests.support import run
from tests.tools.made_up import Run
from tests.traces import ops


@pytest.fixture
def depengine(capsys):
    def depengine(*arguments, status=0):
        assert main(["trace", *map(str, arguments)]) == status
        return capsys.readouterr()

    return depengine


@pytest.fixture
def sample(file):
    run = Run()
    for name, length in [("many", 30), ("many", 30), ("many", 30), ("one", 50)]:
        run.op(name, length)
    return run.save(file)


@pytest.mark.parametrize(
    ("sort", "first"),
    [("total", "many"), ("count", "many"), ("mean", "one"), ("min", "one"), ("max", "one")],
)
def test_sorting(depengine, sample, sort, first):
    assert depengine("summary", sample, "--sort", sort).out.splitlines()[1].split()[0] == first
    figures = json.loads(depengine("summary", sample, "--sort", sort, "--json").out)
    assert figures["ops"][0]["name"] == first


def test_names_stay_text(depengine, file, tmp_path):
    run = Run()
    for name in ("[bold]x[/bold]:smile:", "\x1b[2Jwiped", "</script><b>", "行列"):
        run.op(name, 100, writes="a")
    text = depengine("summary", run.save(file)).out
    assert "[bold]x[/bold]:smile:" in text and "行列" in text and "\x1b" not in text
    depengine("report", file, "-o", page := tmp_path / "report.html")
    assert "<b>" not in page.read_text("utf-8")


@pytest.mark.parametrize(("text", "cause"), [(None, "No such file"), ("{", "truncated")])
def test_a_bad_file_gets_one_line(depengine, file, text, cause):
    if text:
        file.write_text(text)
    output = depengine("summary", file, status=2)
    (line,) = output.err.splitlines()
    assert str(file) in line and cause in line and not output.out


def test_a_report_does_not_replace_its_trace(depengine, sample):
    assert "would replace" in depengine("report", sample, "-o", sample, status=2).err
    assert len(ops(sample)) == 2


def test_progress_is_shown_on_a_terminal_only(sample):
    command = [sys.executable, "-m", "depengine", "trace", "summary", sample]
    assert "Reading" in run(command, env={**os.environ, "TERM": "xterm", "FORCE_COLOR": "1"}).stderr
    assert run(command).stderr == ""


def trace_script(folder, source, *arguments, status=0):
    (folder / "program.py").write_text("import sys, depengine as de\n" + textwrap.dedent(source))
    command = [sys.executable, "-m", "depengine", "trace", "run", "program.py", *arguments]
    return run(command, status, cwd=folder)


def test_run_passes_arguments_and_keeps_the_status(tmp_path):
    source = """
        de.task(print)(__name__, *sys.argv[1:])
        de.wait()
        sys.exit(7)
    """
    output = trace_script(tmp_path, source, "-o", "--x", status=7).stdout
    assert output.startswith("__main__ -o --x") and "critical path" in output
    assert list(ops(tmp_path / "trace.json")) == ["print"]


def test_run_fails_after_an_unreported_failure(tmp_path):
    result = trace_script(tmp_path, "de.task(lambda: 1 / 0)()", status=1)
    assert "ZeroDivisionError" in result.stderr and "1 failed" in result.stdout


def test_run_does_not_take_an_old_trace_for_the_new(tmp_path, sample):
    result = trace_script(tmp_path, "")
    assert "no trace was written" in result.stderr and not result.stdout
    assert len(ops(sample)) == 2


def test_terminating_run_terminates_its_script(tmp_path):
    (tmp_path / "parent.py").write_text(
        "import os, signal\nos.kill(os.getppid(), 15)\nsignal.pause()"
    )
    run([sys.executable, "-m", "depengine", "trace", "run", "parent.py"], 143, cwd=tmp_path)
    assert os.listdir(tmp_path) == ["parent.py"]


def test_a_report_escapes_control_characters(depengine, file, tmp_path):
    run = Run()
    run.op("a\u202eb", 10, writes="\u202e")
    run.op("c", 10, writes="\u202e")
    depengine("report", run.save(file), "-o", tmp_path / "page.html")
    assert "\\u202e" not in (tmp_path / "page.html").read_text().replace("\\\\u202e", "")
