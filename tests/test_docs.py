"""Runs the examples, and the Python in the README and the docs."""

import re
import sys
from pathlib import Path

import pytest

from tests.support import MODES, run

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


def run_python(code, cwd):
    if "import cupy" in code:
        code = f"from tests.gpu.backends import backend; backend()\n{code}"
    return run(
        [sys.executable, "-c", f"import sys; sys.path.append({str(ROOT)!r})\n{code}"], cwd=cwd
    )


def code_of(page):
    blocks = re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)
    return "\n".join(blocks)


@pytest.mark.parametrize("page", list(filter(code_of, PAGES)), ids=lambda page: page.name)
def test_a_pages_code_prints_what_its_comments_say(page, tmp_path):
    code = code_of(page)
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
    return run([sys.executable, str(ROOT / "examples" / name), *args]).stdout


def test_kernel_ridge():
    output = example("kernel_ridge.py", "--copies", "1")
    assert float(re.search(r"accuracy: ([\d.]+)%", output)[1]) > 98
    assert "bit for bit: True" in output


def test_gpu_pipeline(tmp_path):
    output = run_python((ROOT / "examples/gpu_pipeline.py").read_text(), tmp_path).stdout
    assert "equal to NumPy: True" in output


def test_heat():
    assert "equal to the plain loop: True" in example("heat.py", "--size", "64")


def test_mini_framework():
    output = example("mini_framework.py")
    first, last = map(float, re.findall(r"\d\.\d+", output))
    assert last < first / 2 and "overlapped the backward pass: True" in output


def test_train_digits():
    results = [example("train_digits.py", "--mode", mode) for mode in MODES]
    assert len({re.search(r"checksum: (\w+)", output)[1] for output in results}) == 1
    assert float(re.search(r"accuracy: ([\d.]+)%", results[0])[1]) >= 95
    first, last = map(int, re.search(r"(\d+) after the second epoch, (\d+)", results[0]).groups())
    assert last < first + 500
