"""The GPU example and the pages with GPU code, on the real CuPy."""

import re

import pytest

from tests import test_docs as docs
from tests.tools.verify import test_correct as verify

GPU_PAGES = [page for page in docs.PAGES if re.search("cupy|gpu", docs.code_of(page))]


def test_the_pages_are_found():
    assert docs.ROOT / "docs/gpu.md" in GPU_PAGES


@pytest.mark.parametrize("page", GPU_PAGES, ids=lambda page: page.name)
def test_a_pages_code_prints_what_its_comments_say(page, tmp_path):
    docs.test_a_pages_code_prints_what_its_comments_say(page, tmp_path)


def test_the_example():
    assert "equal to NumPy: True" in docs.example("gpu_pipeline.py")


def test_the_example_is_verified(tmp_path):
    verify.test_every_example_passes(docs.ROOT / "examples/gpu_pipeline.py", tmp_path)


def test_the_example_of_resources_fills_its_scratch_on_a_gpu(tmp_path):
    page = (docs.ROOT / "docs/concepts.md").read_text("utf-8")
    code = re.search(r"## Resources.*?```python\n(.*?)```", page, re.DOTALL)[1]
    # One number repeated 100 times would give sums all the way from 0 to 100.
    check = "    print(all(35 < total < 65 for total in run(1)))"
    code = f"import depengine as de\nwith de.gpu():\n{re.sub('(?m)^', '    ', code)}\n{check}"
    assert docs.run_python(code, tmp_path).stdout.split() == ["True", "True"]
