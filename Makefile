PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed
PIP_INSTALL := $(BIN)/python -m pip install --quiet --no-compile --constraint constraints.txt
# Two processes fill two cores, so more threads would only wait for each other.
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile

# Python compiles a module when it is first imported, and the tests start hundreds of processes that reuse that work.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install demo test test-slow test-cluster lint benchmark

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt hatch_build.py $(wildcard models/native/*.* models/native/cells/*)
	$(PYTHON) -m venv .venv
	$(PIP_INSTALL) --upgrade pip  # a recent pip resolves versions faster
	$(PIP_INSTALL) --editable '.[dev]'
	touch $@

demo: $(INSTALLED)
	$(BIN)/hiersweep sweep demo
	$(BIN)/hiersweep report demo --out reports/demo

test: $(INSTALLED)
	$(PYTEST) -m "not slow"

test-slow: $(INSTALLED)
	$(PYTEST) -m slow

# Needs Linux and root. docs/clusters.md says what it covers.
test-cluster: $(INSTALLED)
	PATH="$(CURDIR)/$(BIN):$$PATH" cluster/system_tests/run.sh

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: $(INSTALLED)
	$(BIN)/python benchmarks/training.py
