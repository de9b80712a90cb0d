# Each target sets up a virtual environment of its own, and reinstalls when the source changes.

PYTHON ?= python3
CUDA ?= cuda13
ARGS ?= -n 2
MINUTES ?= 10
SOURCE := setup.cfg setup.py pyproject.toml \
	$(shell find api ctx engine operators tools -type f ! -path '*/__pycache__/*')

.PHONY: demo test test-interpreted test-peers test-viewers test-gpu test-pythons soak lint bench bench-gpu clean

demo: .venv-demo/installed
	.venv-demo/bin/python examples/kernel_ridge.py --trace .venv-demo/demo.json
	.venv-demo/bin/depengine trace summary .venv-demo/demo.json

test: .venv-test/installed
	.venv-test/bin/pytest $(ARGS)

test-interpreted: .venv-interpreted/installed
	.venv-interpreted/bin/python -c 'import depengine; assert not depengine.COMPILED'
	.venv-interpreted/bin/pytest $(ARGS)

# Against real CuPy and PyTorch, neither of which needs a GPU for this.
test-peers: .venv-peers/installed
	.venv-peers/bin/pip install --quiet --disable-pip-version-check torch==2.13.0
	.venv-peers/bin/python -c 'import cupy, torch'
	.venv-peers/bin/pytest tests/ctx tests/test_pytorch.py

# Traces in Perfetto's trace processor and reports in a browser. Needs node and chromium.
test-viewers: .venv-viewers/installed
	REQUIRE_VIEWERS=1 .venv-viewers/bin/pytest tests/tools/viewers

# The suite on other Pythons, which micromamba fetches.
test-pythons: .venv-3.13/installed .venv-3.14t/installed
	.venv-3.13/bin/pytest $(ARGS)
	.venv-3.14t/bin/pytest $(ARGS)

# Every feature at once, on a normal and a free-threaded Python. SEED repeats the programs of a run.
soak: .venv-test/installed .venv-3.14t/installed
	.venv-test/bin/python -m tests.soak --minutes $(MINUTES) $(if $(SEED),--seed $(SEED))
	.venv-3.14t/bin/python -m tests.soak --minutes $(MINUTES) $(if $(SEED),--seed $(SEED))

test-gpu: .venv-gpu/installed
	REQUIRE_GPU=1 .venv-gpu/bin/pytest

# The package is checked where it is installed, since only there does it have its own name.
lint: .venv-lint/installed
	.venv-lint/bin/ruff check .
	.venv-lint/bin/ruff format --check .
	.venv-lint/bin/mypy --strict -p depengine
	.venv-lint/bin/lint-imports --no-cache

bench: .venv-bench/installed .venv-mxnet/installed
	.venv-bench/bin/python benchmarks/overhead.py --mxnet-python .venv-mxnet/bin/python
	.venv-bench/bin/python benchmarks/granularity.py --mxnet-python .venv-mxnet/bin/python
	.venv-bench/bin/python benchmarks/workers.py
	.venv-bench/bin/python benchmarks/footprint.py
	.venv-bench/bin/python benchmarks/cluster.py
	.venv-bench/bin/python benchmarks/arrays.py
	.venv-bench/bin/python benchmarks/awaiting.py
	.venv-bench/bin/python benchmarks/tracing.py
	.venv-bench/bin/python benchmarks/operators.py --mxnet-python .venv-mxnet/bin/python

bench-gpu: .venv-gpu/installed
	.venv-gpu/bin/python benchmarks/gpu.py

clean:
	rm -rf .venv-* build dist *.egg-info

EXTRA = $*
.venv-gpu/installed .venv-peers/installed: EXTRA = test,$(CUDA)
.venv-viewers/installed: EXTRA = test,viewers
.venv-interpreted/installed .venv-3.13/installed .venv-3.14t/installed: EXTRA = test
.venv-3.13/installed: PYTHON = .venv-python-3.13/bin/python
.venv-3.14t/installed: PYTHON = .venv-python-3.14t/bin/python
.venv-3.13/installed: | .venv-python-3.13/bin/python
.venv-3.14t/installed: | .venv-python-3.14t/bin/python
.venv-interpreted/installed .venv-lint/installed: export CC = no-compiler

.venv-%/installed: $(SOURCE)
	$(PYTHON) -m venv .venv-$*
	rm -rf build
	.venv-$*/bin/pip install --quiet --disable-pip-version-check '.[$(EXTRA)]'
	touch $@

.venv-python-3.13/bin/python:
	micromamba create --yes --quiet -p $(CURDIR)/.venv-python-3.13 -c conda-forge python=3.13

.venv-python-3.14t/bin/python:
	micromamba create --yes --quiet -p $(CURDIR)/.venv-python-3.14t -c conda-forge python-freethreading=3.14

.venv-mxnet/installed:
	$(PYTHON) -m venv .venv-mxnet
	.venv-mxnet/bin/pip install --quiet --disable-pip-version-check mxnet==1.9.1 numpy==1.23.5
	touch $@
