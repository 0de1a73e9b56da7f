PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo docs fuzz gpu-bundle gpu-check lint test test-clients test-emulated test-install test-newest \
	test-old-triton test-oldest test-ray test-torch test-windows

demo: .venv/installed
	$(BIN)/pdrt run examples/digits examples/digits/seven.png

test: .venv/installed-test
	$(BIN)/pytest -q -n auto $(PYTEST_ARGS)

# Installs the clients of PyPI, and real Paddle to compare with, under ~/.cache/pdrt-clients (about 6 GB).
test-clients: .venv/installed-test
	$(BIN)/pytest -q tests/clients/check_clients.py

# Installs pdrt and the example backend as a third party would, and runs the conformance kit on that backend.
test-torch:
	$(PYTHON) -m venv .venv-torch
	.venv-torch/bin/pip install --quiet torch==2.13.0 pytest . ./examples/pdrt-torch
	.venv-torch/bin/pdrt run examples/digits examples/digits/seven.png --backend torch
	.venv-torch/bin/pytest -q examples/pdrt-torch tests/production/test_neighbours.py tests/gpu/test_check.py

# Runs a model and the kernel tests under QEMU: on ARM, and on x86-64 without AVX.
test-emulated: .venv/installed-test
	tools/test_emulated.sh

test-windows: .venv/installed
	tools/test_windows.sh

test-oldest test-newest:
	tools/test_stack.sh $(@:test-%=%)

# Compiles and inspects the GPU kernels under the oldest Triton that pdrt admits.
test-old-triton: .venv/installed-test
	$(BIN)/pip install --quiet --no-deps --upgrade --target .venv/old-triton 'triton==3.6.*'
	PYTHONPATH=$(CURDIR)/.venv/old-triton $(BIN)/pytest -q tests/gpu/test_cubins.py

test-install:
	PYTHON=$(PYTHON) tools/test_install.sh

test-ray:
	$(PYTHON) -m venv .venv-ray
	.venv-ray/bin/pip install --quiet pytest --editable '.[ocr,ray]'
	.venv-ray/bin/pytest -q tests/production/check_ray.py

fuzz: .venv/installed
	$(BIN)/python tools/fuzz.py $(ARGS)

# docs/gpu.md lists the options of both. The check installs nothing, so that it needs no network.
gpu-bundle: .venv/installed
	$(BIN)/python benchmarks/gpu/bundle.py $(ARGS)

GPU_PYTHON ?= $(if $(wildcard build/gpu/site),$(PYTHON),$(BIN)/python)
gpu-check:
	$(GPU_PYTHON) benchmarks/gpu/check.py $(ARGS)

docs: .venv/installed
	$(BIN)/python tools/ops_page.py
	$(BIN)/python tools/core_ops.py

lint: .venv/installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	@touch $@

.venv/installed-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[$*]'
	@touch $@
