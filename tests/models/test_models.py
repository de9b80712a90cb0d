"""Holds the models against the source, without spin. `make test-models` checks the models."""

import ast
import re
import shutil
import subprocess
from functools import cache

import pytest

from tests.models.check import FOLDER, MODELS
from tests.support import TIMEOUT

ROOT = FOLDER.parent.parent


def mirrored_by(model):
    """Each file that the model names, with the functions that it names there."""
    lists = re.findall(r"^ \* Mirrors (\S+):(.*(?:\n \*     .*)*)", model.read_text(), re.MULTILINE)
    return [(path, set(re.findall(r"[\w.]+", names))) for path, names in lists]


@cache
def functions_in(path):
    """Map each function of a source file to the names that it calls."""
    text = (ROOT / path).read_text()
    if path.endswith(".c"):
        text = re.sub(r"/\*.*?\*/", "", text, flags=re.DOTALL)
        found = re.findall(r"^static [^(=;]*?(\w+)\([^)]*\) \{(.*\}$|(?s:.*?)^\})", text, re.M)
        return {name: re.findall(r"(\w+)\(", body) for name, body in found}
    module = ast.parse(text)
    scopes = [(f"{node.name}.", node) for node in module.body if isinstance(node, ast.ClassDef)]
    return {
        prefix + node.name: re.findall(r"(\w+)\(", ast.unparse(node.body))
        for prefix, scope in [("", module), *scopes]
        for node in scope.body
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)
    }


@pytest.mark.parametrize("model", MODELS, ids=lambda model: model.name)
def test_each_function_that_a_model_names_exists(model):
    mirrored = mirrored_by(model)
    assert mirrored
    for path, names in mirrored:
        assert names
        assert names <= functions_in(path).keys(), path


def test_each_function_that_wakes_in_a_mirrored_file_is_named():
    named = {}
    for model in MODELS:
        for path, names in mirrored_by(model):
            named.setdefault(path, set()).update(names)
    waking = {
        (path, name)
        for path in named
        for name, calls in functions_in(path).items()
        if any(re.search(r"(^|_)wake(_|$)", call) for call in calls)
    }
    assert ("engine/compiled/executor.c", "complete") in waking
    assert ("engine/executors/pool.py", "ThreadPool.submit") in waking
    assert [(path, name) for path, name in waking if name not in named[path]] == []


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
@pytest.mark.parametrize("interleaving", ["put_back_and_stay", "signal_goes_astray"])
def test_the_compiled_executor_wakes_its_sleeper(interleaving, tmp_path):
    program, source = tmp_path / "interleavings", FOLDER / "interleavings.c"
    subprocess.run(
        ["cc", "-pthread", "-I", ROOT / "engine/compiled", "-o", program, source], check=True
    )
    subprocess.run([program, interleaving], check=True, timeout=TIMEOUT)
