PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --disable-pip-version-check --no-compile -c constraints.txt

# Python compiles the few modules that are used, once, where pip would compile them all.
unexport NUMBA_CACHE_DIR PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint docs reference

demo: .venv/.run .venv/.compiled
	$(BIN)/sliceloop demo --out runs/demo --force

# Four workers keep two cores busy while tests of live runs wait for the clock.
test: .venv/.dev .venv/.compiled
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 4 --dist worksteal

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
