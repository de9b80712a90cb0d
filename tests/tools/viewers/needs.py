"""These tests are skipped where their tools are missing, except under `make test-viewers`."""

import importlib.util
import os
import shutil
from pathlib import Path

import pytest


def _missing(name):
    (pytest.fail if os.environ.get("REQUIRE_VIEWERS") else pytest.skip)(f"needs {name}")


def program(name):
    return shutil.which(name) or _missing(name)


def package(name):
    """Its folder."""
    return Path((importlib.util.find_spec(name) or _missing(name)).origin).parent
