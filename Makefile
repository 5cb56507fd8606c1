PYTHON ?= python3
BIN := .venv/bin
# With bytecode turned off, each process that a test starts would compile the source again.
PYTEST := OPENBLAS_NUM_THREADS=1 PYTHONDONTWRITEBYTECODE= $(BIN)/pytest -n auto --maxprocesses 4 --dist worksteal

.PHONY: demo install test lint docs dashboard test-slow test-image benchmark

demo: install
	@$(BIN)/forecast best-window p4d --demo

install: .venv/installed

test: .venv/installed-dev
	$(PYTEST)

test-slow: .venv/installed-dev
	$(PYTEST) -m 'slow or end_to_end'

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/installed-dev
	$(BIN)/python -m scripts.reference

dashboard: .venv/installed-dev
	$(BIN)/python -m deploy.dashboard

test-image: .venv/installed-dev
	.ci/image

benchmark: .venv/installed .venv/baseline/installed
	BASELINE_PYTHON=.venv/baseline/bin/python $(BIN)/python -m benchmarks $(ONLY)

.venv/baseline/installed: | $(BIN)/pip
	$(PYTHON) -m venv .venv/baseline
	.venv/baseline/bin/pip install --quiet statsforecast
	@touch $@

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "spotcast needs Python 3.11 or later: try make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	@touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[dev]'
	@touch $@ .venv/installed
