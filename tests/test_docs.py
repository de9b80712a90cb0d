"""Runs the examples, and the Python in the README and the docs."""

import json
import re
import shlex
import shutil
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from tests.gpu.backends import has_gpu
from tests.support import MODES, run

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
TUTORIAL, RECIPES = ROOT / "docs/tutorial.md", ROOT / "docs/recipes.md"


def skip_without_numba(code):
    if "import numba" in code and not find_spec("numba"):
        pytest.skip("needs numba")


def run_python(code, cwd):
    skip_without_numba(code)
    if "import cupy" in code:
        code = f"from tests.gpu.backends import backend; backend()\n{code}"
    return run(
        [sys.executable, "-c", f"import sys; sys.path.append({str(ROOT)!r})\n{code}"], cwd=cwd
    )


def blocks_of(text, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def code_of(page, language="python"):
    return "\n".join(blocks_of(page.read_text("utf-8"), language))


def commented_output(code):
    return re.findall(r"print\(.*\)  # (.*)", code)


def compile_c_of(page, cwd):
    """With the page's own command, whose last word names the source file."""
    for line in re.findall(r"^cc .*", code_of(page, "sh"), re.MULTILINE):
        if not shutil.which("cc"):
            pytest.skip("needs a C compiler")
        command = shlex.split(line)
        (cwd / command[-1]).write_text(code_of(page, "c"), "utf-8")
        run([*command, "-Wall", "-Werror"], cwd=cwd)


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if code_of(page) and page not in (TUTORIAL, RECIPES)],
    ids=lambda page: page.name,
)
def test_a_pages_code_prints_what_its_comments_say(page, tmp_path):
    code = code_of(page)
    if "cuda_graph=True" in code and not has_gpu():
        pytest.skip("the model of CuPy has no stream capture")
    compile_c_of(page, tmp_path)
    result = run_python(code, tmp_path)
    assert result.stdout.splitlines() == commented_output(code)
    assert result.stderr == ""


@pytest.mark.parametrize(
    "recipe", RECIPES.read_text("utf-8").split("\n## ")[1:], ids=lambda text: text.split("\n")[0]
)
def test_a_recipe_runs_alone_and_prints_what_its_comments_say(recipe, tmp_path):
    code = "\n".join(blocks_of(recipe, "python"))
    skip_without_numba(code)
    (tmp_path / "recipe.py").write_text(code, "utf-8")
    result = run([sys.executable, "recipe.py"], cwd=tmp_path)
    assert result.stdout.splitlines() == commented_output(code) != []
    assert re.fullmatch(r"(100% .*\n)?" if "progress=True" in code else "", result.stderr)


def tutorial_scripts():
    """Map each script's name, which is in its first line, to its code."""
    blocks = blocks_of(TUTORIAL.read_text("utf-8"), "python")
    return {re.match(r"# (\w+\.py)\n", code)[1]: code for code in blocks}


def tutorial_commands():
    """List each command, with the output that the tutorial quotes for it."""
    entries = re.split(r"^\$ ", code_of(TUTORIAL, "console"), flags=re.MULTILINE)[1:]
    return [tuple(entry.split("\n", 1)) for entry in entries]


def run_command(command, cwd, status=0):
    program, *arguments = shlex.split(command)
    python = [sys.executable, *{"python": [], "depengine": ["-m", "depengine"]}[program]]
    return run([*python, *arguments], status, cwd=cwd).stdout.replace(f"{cwd.resolve()}/", "")


def set_fixed_times(file):
    """Make each op of a trace take 5 µs, so that its findings do not depend on the load."""
    trace = json.loads(file.read_text("utf-8"))
    ops = [event for event in trace["traceEvents"] if event.get("cat") == "op"]
    for op in ops:
        start = 10 * op["args"]["id"]
        op.update(ts=start, dur=5)
        op["args"].update(push=start, ready=start, cpu=5, gil=0)
    trace["traceEvents"] = [event for event in trace["traceEvents"] if event["ph"] == "M"] + ops
    trace["otherData"].update(length=10 * len(ops))
    trace["otherData"].pop("gil", None)
    file.write_text(json.dumps(trace), "utf-8")


def assert_quotes(quoted, output):
    """Lines may be wrapped anywhere, and ``...`` stands for any text."""
    parts = [re.escape(" ".join(part.split())) for part in quoted.split("...")]
    assert re.fullmatch(".*".join(parts), " ".join(output.split())), output


@pytest.mark.parametrize("name", tutorial_scripts())
def test_the_tutorials_commands_print_what_it_quotes(name, tmp_path):
    code = tutorial_scripts()[name]
    skip_without_numba(code)
    (tmp_path / name).write_text(code, "utf-8")
    commands, script = [], None
    for command, quoted in tutorial_commands():
        # A command that names no script works on the files that the previous command left.
        script = next(iter(re.findall(r"\w+\.py", command)), script)
        assert script in tutorial_scripts()
        if script == name:
            commands.append((command, quoted))
    assert commands
    for command, quoted in commands:
        finds_race = quoted.startswith("The result depends on the order")
        output = run_command(command, tmp_path, status=int(finds_race))
        if command.startswith("depengine trace run"):
            before, table, _ = output.partition("\nop ")
            assert table
            set_fixed_times(tmp_path / "trace.json")
            output = before + run_command("depengine trace summary trace.json", tmp_path)
        assert_quotes(quoted, output)
        if "-o report.html" in command:
            assert "spread" in (tmp_path / "report.html").read_text("utf-8")


def test_every_correct_script_of_the_tutorial_gives_the_serial_result():
    results = [text.strip() for line, text in tutorial_commands() if line.startswith("python ")]
    assert len(results) == 3 and len(set(results)) == 1


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings]


def test_every_example_is_run():
    sources = "".join(test.read_text("utf-8") for test in ROOT.glob("tests/test_*.py"))
    assert [file.name for file in ROOT.glob("examples/*.py") if file.stem not in sources] == []


def example(name, *args):
    path = ROOT / "examples" / name
    skip_without_numba(path.read_text("utf-8"))
    return run([sys.executable, str(path), *args]).stdout


def test_kernel_ridge():
    output = example("kernel_ridge.py", "--copies", "1")
    assert float(re.search(r"accuracy: ([\d.]+)%", output)[1]) > 98
    assert "bit for bit: True" in output


def test_label_spreading():
    output = example("label_spreading.py", "--rounds", "50")
    assert max(map(float, re.findall(r"accuracy ([\d.]+)%", output))) > 85
    assert "bit for bit: True" in output


def test_cholesky_in_place():
    output = example("cholesky_in_place.py", "--size", "150", "--tile", "32", "--repeats", "2")
    assert "numpy.linalg.cholesky: True" in output and "bit for bit: True" in output


def test_gpu_pipeline(tmp_path):
    output = run_python((ROOT / "examples/gpu_pipeline.py").read_text(), tmp_path).stdout
    assert "equal to NumPy: True" in output


def test_heat():
    assert "equal to the plain loop: True" in example("heat.py", "--size", "64")


def test_shallow_water():
    assert "bit for bit: True" in example("shallow_water.py", "--size", "32", "--steps", "40")


def test_mini_framework():
    output = example("mini_framework.py")
    first, last = map(float, re.findall(r"\d\.\d+", output))
    assert last < first / 2 and "overlapped the backward pass: True" in output


def test_train_digits():
    results = [example("train_digits.py", "--mode", mode) for mode in MODES]
    assert len({re.search(r"checksum: (\w+)", output)[1] for output in results}) == 1
    assert float(re.search(r"accuracy: ([\d.]+)%", results[0])[1]) >= 95
    assert int(re.search(r"typical epoch: (-?\d+)", results[0])[1]) < 25
