PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed
SELDOM_IMPORTED := site-packages/(.*/tests|transformers/models|moto)/

.PHONY: install demo test test-slow test-cluster lint benchmark

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt hatch_build.py $(wildcard models/native/*.* models/native/cells/*)
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --no-compile --constraint constraints.txt --editable '.[dev]'
	$(BIN)/python -m compileall -qq -j0 -x '$(SELDOM_IMPORTED)' .venv || true  # pip uses one core, and also skips what fails
	touch $@

demo: $(INSTALLED)
	$(BIN)/hiersweep sweep demo
	$(BIN)/hiersweep report demo --out reports/demo

test: $(INSTALLED)
	$(BIN)/pytest --numprocesses 2 --dist loadfile -m "not slow"

test-slow: $(INSTALLED)
	$(BIN)/pytest --numprocesses 2 --dist loadfile -m slow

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
