PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
DBT := $(VENV)/dbt
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable

.PHONY: demo test lint test-quick test-slow test-tools bench support-table

demo: $(VENV)/installed
	rm -rf demo
	$(BIN)/rowcall init demo
	cp demo/later/* demo/inbox/
	$(BIN)/rowcall ingest -C demo || test $$? -eq 3  # 3: the second file has bad rows on purpose

test: lint test-quick

lint: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test-quick: $(VENV)/installed-dev
	$(BIN)/pytest --numprocesses 3 -m 'not slow'

test-tools: $(VENV)/installed-dev $(DBT)/installed

# The three processes fill the cores, so more threads in Polars only add work. `make test` runs with its default.
test-slow: test-tools
	POLARS_MAX_THREADS=1 ROWCALL_TEST_DBT=$(abspath $(DBT))/bin/dbt $(BIN)/pytest --numprocesses 3 -m slow

bench: $(VENV)/installed-bench
	$(BIN)/python -m benchmarks $(ARGS)

support-table: $(VENV)/installed-dev
	$(BIN)/python -m tests.templates.support_table

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(DBT)/installed: tests/project/dbt-requirements.txt | $(BIN)/python
	$(BIN)/python -m venv --without-pip $(DBT)
	$(BIN)/python -m pip --python $(DBT)/bin/python install --quiet --no-compile --only-binary :all: --requirement $<
	touch $@

$(VENV)/installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) .
	touch $@

$(VENV)/installed-%: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.[$*]' --no-compile
	touch $@
