PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable

.PHONY: demo test test-slow bench support-table

demo: $(VENV)/installed
	rm -rf demo
	$(BIN)/rowcall init demo
	cp demo/later/* demo/inbox/
	$(BIN)/rowcall ingest -C demo || test $$? -eq 3  # 3: the second file has bad rows on purpose

test: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest --numprocesses 3 -m 'not slow'

test-slow: $(VENV)/installed-dev
	$(BIN)/pytest --numprocesses 3 -m slow

bench: $(VENV)/installed-bench
	$(BIN)/python -m benchmarks $(ARGS)

support-table: $(VENV)/installed-dev
	$(BIN)/python -m tests.templates.support_table

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) .
	touch $@

$(VENV)/installed-%: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.[$*]' --no-compile
	touch $@
