PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --disable-pip-version-check -c constraints.txt

unexport NUMBA_CACHE_DIR

.PHONY: demo test lint docs reference

demo: .venv/.run .venv/.compiled
	$(BIN)/sliceloop demo --out runs/demo --force

test: .venv/.dev .venv/.compiled
	$(BIN)/pytest -n 2 --dist loadfile

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/.docs
	$(BIN)/sphinx-build --quiet --fail-on-warning --fresh-env --conf-dir docs . site

reference: .venv/.dev
	$(BIN)/python scripts/write_reference.py

$(BIN)/pip:
	$(PYTHON) -m venv .venv

# Numba notices a change only in a function's own file, and not in what that function calls.
.venv/.compiled: $(shell find src -name '*.py') | $(BIN)/pip
	find src -name '*.nb[ic]' -delete
	touch $@

.venv/.run: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) -e .
	touch $@

.venv/.dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) -e '.[dev]'
	touch $@

.venv/.docs: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) -e '.[docs]'
	touch $@
