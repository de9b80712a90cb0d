"""That the tests run on what they are meant to."""

import re
from pathlib import Path

import pytest

from tests.gpu import backends
from tests.gpu.conftest import ON_THE_MODEL


@pytest.mark.parametrize("file", ON_THE_MODEL)
def test_each_name_that_is_listed_for_the_model_has_a_test(file):
    source = Path(__file__).with_name(file).read_text("utf-8")
    names = " ".join(re.findall(r"^def (test_\w+)", source, re.MULTILINE))
    assert [part for part in ON_THE_MODEL[file] if part not in names] == []


@pytest.mark.parametrize(
    ("required", "devices", "is_stand_in", "message"),
    [
        ("hostcuda", 0, False, "there is no GPU"),
        ("hostcuda", 1, False, "does not run on the stand-in"),
        ("1", 0, False, "there is no GPU"),
        ("1", 1, True, "not on hardware"),
    ],
)
def test_nothing_replaces_a_required_device(monkeypatch, required, devices, is_stand_in, message):
    monkeypatch.setenv("REQUIRE_GPU", required)
    monkeypatch.setattr(backends.de, "num_gpus", lambda: devices)
    monkeypatch.setattr(backends, "on_stand_in", lambda: is_stand_in)
    with pytest.raises(RuntimeError, match=message):
        backends.has_gpu.__wrapped__()
