# One wheel is built for each interpreter, and every target installs it into an environment of its own.

PYTHON ?= python3
CUDA ?= cuda13
ARGS ?= -n 2
MINUTES ?= 10
STEPS ?= 1e9
PIP = -m pip --quiet --disable-pip-version-check
SOURCE := setup.cfg setup.py pyproject.toml \
	$(sort $(shell find api buildsystem ctx engine operators tools -type f ! -path '*/__pycache__/*'))

.PHONY: demo test test-interpreted test-3.13 test-3.14t test-pythons test-wheel test-packages \
	test-released test-peers test-dask test-viewers test-tsan test-models test-cupy test-gpu soak \
	soak-compiled lint check-all bench bench-compiled bench-report bench-gpu clean FORCE

# The wheels share setuptools' folders, and each build already uses every core.
ifndef ONE_WHEEL
.NOTPARALLEL:
endif

# The demo's dependencies are installed while its wheel compiles.
demo:
	@$(MAKE) --no-print-directory --jobs=2 ONE_WHEEL=1 .venv-demo/installed
	.venv-demo/bin/python examples/kernel_ridge.py --trace .venv-demo/demo.json
	.venv-demo/bin/depengine trace summary .venv-demo/demo.json
	.venv-demo/bin/python examples/label_spreading.py

test: .venv-test/installed
	.venv-test/bin/pytest $(ARGS)

test-interpreted: .venv-interpreted/installed
	.venv-interpreted/bin/python -c 'import depengine; assert not depengine.COMPILED'
	.venv-interpreted/bin/pytest $(ARGS)

# Against real CuPy and PyTorch, neither of which needs a GPU for this.
test-peers: .venv-peers/installed
	.venv-peers/bin/python $(PIP) install torch==2.13.0
	.venv-peers/bin/python -c 'import cupy, torch'
	.venv-peers/bin/pytest tests/ctx tests/test_pytorch.py tests/operators/test_against_pytorch.py

# Dask's own tests, in one process, with de.dask_get as the default scheduler.
test-dask: ARGS =
test-dask: .venv-test/installed
	.venv-test/bin/python -m pytest -c tests/dask/upstream.ini $(ARGS) \
		--pyargs dask.array.tests dask.bag.tests dask.tests.test_delayed

# The first release's names, examples and manual, with that release's own checks of their output.
test-released: .venv-test/installed
	rm -rf build/released && mkdir -p build/released
	cp -r setup.cfg tests build/released
	git archive 34fa01a '*.md' LICENSE docs examples tests/test_docs.py | tar -x -C build/released
	cd build/released && ../../.venv-test/bin/pytest $(ARGS) \
		tests/released_names.py tests/test_docs.py tests/test_inference_server.py

# Traces in Perfetto's trace processor and reports in a browser. Needs node and chromium.
test-viewers: .venv-viewers/installed
	REQUIRE_VIEWERS=1 .venv-viewers/bin/pytest tests/tools/viewers

# The executor of compiled graphs under ThreadSanitizer.
test-tsan:
	mkdir -p build
	$(CC) -O1 -g -fsanitize=thread -pthread -Iengine/compiled -o build/races tests/engine/compiled/races.c
	TSAN_OPTIONS=halt_on_error=1 timeout 300 build/races

# The models of sleeping and waking, whole and without each wake-up. Needs spin.
test-models:
	$(PYTHON) tests/models/check.py

# The suite on other Pythons, which micromamba fetches.
test-pythons: test-3.13 test-3.14t

test-3.13 test-3.14t: test-%: .venv-%/installed
	.venv-$*/bin/python -c 'import depengine; assert depengine.COMPILED'
	.venv-$*/bin/pytest $(ARGS)

test-wheel: build/wheels/default/built
	PYTHON=$(PYTHON) bash .ci/check-install build/wheels/default/*.whl

test-packages:
	PYTHON=$(PYTHON) bash .ci/check-packages

# Every feature at once, on a normal and a free-threaded Python. SEED repeats the programs of a run.
soak: .venv-test/installed .venv-3.14t/installed
	.venv-test/bin/python -m tests.soak --minutes $(MINUTES) $(if $(SEED),--seed $(SEED))
	.venv-3.14t/bin/python -m tests.soak --minutes $(MINUTES) $(if $(SEED),--seed $(SEED))

# Random compiled graphs against a sequential oracle, until STEPS steps have run.
soak-compiled: .venv-test/installed
	.venv-test/bin/python -m tests.soak.compiled --steps $(STEPS) $(if $(SEED),--seed $(SEED))

# The GPU tests on the real CuPy, over a stand-in for CUDA. Needs x86-64 Linux and g++ 12 or later.
test-cupy: .venv-cupy/installed
	tests/hostcuda/setup .venv-cupy
	for devices in 1 2; do \
		REQUIRE_GPU=hostcuda HOSTCUDA_DEVICES=$$devices HOSTCUDA_DELAY_US=300 HOSTCUDA_SEED=$(or $(SEED),$$devices) \
			.venv-cupy/bin/pytest $(ARGS) tests/gpu tests/ctx || exit; \
	done

test-gpu: .venv-gpu/installed
	REQUIRE_GPU=1 .venv-gpu/bin/pytest

# The package is checked where it is installed, since only there does it have its own name.
lint: .venv-lint/installed
	.venv-lint/bin/ruff check .
	.venv-lint/bin/ruff format --check .
	.venv-lint/bin/mypy --strict -p depengine
	.venv-lint/bin/mypy --strict setup.py buildsystem
	.venv-lint/bin/lint-imports --no-cache

check-all:
	bash .ci/run-all

bench: .venv-bench/installed .venv-mxnet/installed bench-compiled
	.venv-bench/bin/python benchmarks/overhead.py --mxnet-python .venv-mxnet/bin/python
	.venv-bench/bin/python benchmarks/granularity.py --mxnet-python .venv-mxnet/bin/python
	.venv-bench/bin/python benchmarks/speedup.py --mxnet-python .venv-mxnet/bin/python
	.venv-bench/bin/python benchmarks/kernels.py
	.venv-bench/bin/python benchmarks/reductions.py
	.venv-bench/bin/python benchmarks/workers.py
	.venv-bench/bin/python benchmarks/footprint.py
	.venv-bench/bin/python benchmarks/cluster.py
	.venv-bench/bin/python benchmarks/dask_get.py
	.venv-bench/bin/python benchmarks/arrays.py
	.venv-bench/bin/python benchmarks/awaiting.py
	.venv-bench/bin/python benchmarks/tracing.py
	.venv-bench/bin/python benchmarks/scaling.py
	.venv-bench/bin/python benchmarks/operators.py --mxnet-python .venv-mxnet/bin/python
	.venv-bench/bin/python benchmarks/predictions.py

# SECTIONS names the ones to run. Needs micromamba and a C++20 compiler with OpenMP.
bench-compiled: .venv-bench/installed .venv-mxnet/installed build/native/peers
	.venv-bench/bin/python benchmarks/compiled.py --mxnet-python .venv-mxnet/bin/python $(SECTIONS)

bench-report: .venv-viewers/installed
	.venv-viewers/bin/python benchmarks/report.py

bench-gpu: .venv-gpu/installed
	.venv-gpu/bin/python benchmarks/gpu.py

clean:
	rm -rf .venv-* build dist *.egg-info

# Each environment takes one wheel, and the dependencies of some extras.
ENVIRONMENTS := demo test interpreted 3.13 3.14t peers viewers cupy gpu lint bench
WHEELS := default interpreted 3.13 3.14t
WHEEL = default
EXTRA = $*
INTERPRETER = $(PYTHON)

.venv-interpreted/% .venv-lint/%: WHEEL = interpreted
.venv-3.13/%: WHEEL = 3.13
.venv-3.14t/%: WHEEL = 3.14t
.venv-interpreted/% .venv-3.13/% .venv-3.14t/%: EXTRA = test
.venv-test/%: EXTRA = test,test-libraries
.venv-gpu/% .venv-peers/%: EXTRA = test,$(CUDA)
.venv-cupy/%: EXTRA = test,hostcuda
.venv-viewers/%: EXTRA = test,viewers
.venv-3.13/% .venv-build-3.13/%: INTERPRETER = .venv-python-3.13/bin/python
.venv-3.14t/% .venv-build-3.14t/%: INTERPRETER = .venv-python-3.14t/bin/python
.venv-3.13/ready .venv-build-3.13/ready: | .venv-python-3.13/bin/python
.venv-3.14t/ready .venv-build-3.14t/ready: | .venv-python-3.14t/bin/python
build/wheels/interpreted/built: export CC = no-compiler
# The demo imports few of its dependencies' files, so byte-compiling them all would only delay it.
.venv-demo/%: PIP_FLAGS = --no-compile

.SECONDEXPANSION:

# The dependencies are read from setup.cfg, so that they need not wait for the wheel.
PRINT_DEPENDENCIES = import configparser, sys; \
	config = configparser.ConfigParser(); config.read("setup.cfg"); \
	extras = [config["options.extras_require"][name] for name in sys.argv[1].split(",")]; \
	print(config["options"]["install_requires"], *extras, sep="\n")
$(ENVIRONMENTS:%=.venv-%/ready): .venv-%/ready: setup.cfg
	test -x .venv-$*/bin/pip || $(INTERPRETER) -m venv .venv-$*
	.venv-$*/bin/python -c '$(PRINT_DEPENDENCIES)' $(EXTRA) >.venv-$*/requires
	.venv-$*/bin/python $(PIP) install $(PIP_FLAGS) --requirement .venv-$*/requires
	touch $@

$(ENVIRONMENTS:%=.venv-%/installed): .venv-%/installed: build/wheels/$$(WHEEL)/built .venv-%/ready
	.venv-$*/bin/python $(PIP) install --no-deps --force-reinstall build/wheels/$(WHEEL)/*.whl
	touch $@

# A failed compilation still gives a wheel, so the reason is picked out of the log.
BUILDER = .venv-build-$(subst interpreted,default,$*)
$(WHEELS:%=build/wheels/%/built): build/wheels/%/built: $(SOURCE) build/inputs $$(BUILDER)/ready
	rm -rf $(@D) && mkdir -p $(@D)
	$(BUILDER)/bin/python -m pip wheel --verbose --no-build-isolation --no-deps --no-index \
		--wheel-dir $(@D) . >$(@D)/log 2>&1 || { cat $(@D)/log; exit 1; }
	@grep -E ': error: |will run interpreted' $(@D)/log || true
	touch $@

# The build tools are kept, because pip would otherwise install them again after every edit.
PRINT_REQUIRES = import tomllib; \
	print(*tomllib.load(open("pyproject.toml", "rb"))["build-system"]["requires"], sep="\n")
.venv-build-default/ready .venv-build-3.13/ready .venv-build-3.14t/ready: pyproject.toml
	test -x $(@D)/bin/pip || $(INTERPRETER) -m venv $(@D)
	$(@D)/bin/python -c '$(PRINT_REQUIRES)' >$(@D)/requires
	$(@D)/bin/python $(PIP) install --requirement $(@D)/requires
	touch $@

# Timestamps show neither a deleted file nor a changed setting, so both are recorded here.
build/inputs: FORCE
	@mkdir -p build
	@echo '$(SOURCE) $(DEPENGINE_QUICK_BUILD) $(CFLAGS)' >$@.new
	@cmp -s $@.new $@ && rm $@.new || mv $@.new $@

.venv-python-3.13/bin/python:
	micromamba create --yes --quiet -p $(CURDIR)/.venv-python-3.13 -c conda-forge python=3.13

.venv-python-3.14t/bin/python:
	micromamba create --yes --quiet -p $(CURDIR)/.venv-python-3.14t -c conda-forge python-freethreading=3.14

.venv-mxnet/installed:
	$(PYTHON) -m venv .venv-mxnet
	.venv-mxnet/bin/python $(PIP) install mxnet==1.9.1 numpy==1.23.5
	touch $@

# Taskflow is only headers, so it needs none of its package's dependencies.
.venv-taskflow/installed:
	micromamba create --yes --quiet --no-deps -p $(CURDIR)/.venv-taskflow -c conda-forge taskflow=4.0
	touch $@

# The engine and its peers load one library, and so run the same machine code.
build/native/libkernel.so: benchmarks/native/kernel.c benchmarks/native/kernel.h
	mkdir -p $(@D)
	$(CC) -O2 -shared -fPIC -o $@ $<

build/native/peers: benchmarks/native/peers.cpp build/native/libkernel.so .venv-taskflow/installed
	$(CXX) -std=c++20 -O3 -DNDEBUG -fopenmp -pthread -isystem .venv-taskflow/include -o $@ $< \
		-L$(@D) -lkernel -Wl,-rpath,'$$ORIGIN'
