"""Runs the examples, and the Python in the README and the docs."""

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


def code_of(page, language="python"):
    pattern = rf"^```{language}\n(.*?)^```"
    return "\n".join(re.findall(pattern, page.read_text("utf-8"), re.DOTALL | re.MULTILINE))


def compile_c_of(page, cwd):
    """With the page's own command, whose last word names the source file."""
    for line in re.findall(r"^cc .*", code_of(page, "sh"), re.MULTILINE):
        if not shutil.which("cc"):
            pytest.skip("needs a C compiler")
        command = shlex.split(line)
        (cwd / command[-1]).write_text(code_of(page, "c"), "utf-8")
        run([*command, "-Wall", "-Werror"], cwd=cwd)


@pytest.mark.parametrize("page", list(filter(code_of, PAGES)), ids=lambda page: page.name)
def test_a_pages_code_prints_what_its_comments_say(page, tmp_path):
    code = code_of(page)
    if "cuda_graph=True" in code and not has_gpu():
        pytest.skip("the model of CuPy has no stream capture")
    compile_c_of(page, tmp_path)
    result = run_python(code, tmp_path)
    assert result.stdout.splitlines() == re.findall(r"print\(.*\)  # (.*)", code)
    assert result.stderr == ""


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
