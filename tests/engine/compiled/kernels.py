"""Steps for the tests. The C ones are native without numba, which some Pythons lack."""

import ctypes
import functools
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

import depengine as de

SOURCE = """
#include <sched.h>
#include <stdint.h>

typedef struct { uint64_t *data; int32_t device[2], ndim, dtype; int64_t *shape, *strides; } Tensor;

static int64_t size_of(Tensor *t) { return t->shape[0] * (t->ndim == 2 ? t->shape[1] : 1); }

static uint64_t *item(Tensor *t, int64_t i) {
    if (t->ndim == 1) return t->data + i * t->strides[0];
    return t->data + i / t->shape[1] * t->strides[0] + i % t->shape[1] * t->strides[1];
}

static int combine(void **args, uint64_t kept) {
    int64_t salt = *(int64_t *) args[0];
    if (salt < 0) return -salt;
    uint64_t total = salt;
    for (int64_t i = 0; i < size_of(args[1]); i++) total += *item(args[1], i);
    for (int64_t i = 0; i < size_of(args[2]); i++) {
        *item(args[2], i) = *item(args[2], i) * kept + total;
    }
    return 0;
}

int mix(void **args) { return combine(args, 3); }
int assign(void **args) { return combine(args, 0); }

/* Count in, and wait until this many have. The address hides the counter from the engine. */
int meet(void **args) {
    _Atomic int64_t *arrived = *(_Atomic int64_t **) args[0];
    ++*arrived;
    while (*arrived < *(int64_t *) args[1]) sched_yield();
    return *(int64_t *) args[2];
}
"""


@functools.cache
def library():
    if shutil.which("cc") is None:
        pytest.skip("needs a C compiler")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "kernels.so")
        command = ["cc", "-shared", "-fPIC", "-x", "c", "-o", path, "-"]
        subprocess.run(command, input=SOURCE, text=True, check=True)
        return ctypes.CDLL(str(path))


@functools.cache
def native(name):
    marks = {"mix": {"writes": [2]}, "assign": {"overwrites": [2]}, "meet": {}}[name]
    return de.task(de.Kernel(getattr(library(), name)), **marks)


def combine(salt, source, target, kept):
    """What the C function of this name does."""
    if salt < 0:
        raise de.EngineError(f"failed with the result {-salt}")
    total = (salt + int(source.sum())) % 2**64
    target *= kept
    target += total


@de.task
def mix(salt, source, target: de.InOut):
    combine(salt, source, target, 3)


@de.task
def assign(salt, source, target: de.Out):
    combine(salt, source, target, 0)


def compiled(engine, pushes):
    with engine.activate(), engine.capture() as graph:
        pushes()
    return graph.compile()
