PYTHON ?= python3
BIN := .venv/bin
INSTALLER ?= $(BIN)/python -m pip install --disable-pip-version-check --no-compile
INSTALL := $(INSTALLER) --quiet --constraint constraints.txt

# Packages are compiled as they are first imported. If that were not kept, every process would compile torch again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test pytest lint wheel

demo: .venv/core
	$(BIN)/wherenext perimetry compare

test: .venv/dev
	@$(MAKE) --no-print-directory --jobs 2 --keep-going pytest lint wheel

# The tests of a file go to one worker, since they share its fixtures.
pytest: .venv/dev
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy

wheel: .venv/dev
	OMP_NUM_THREADS=1 $(BIN)/python benchmarks/install.py --quick

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/core: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable .
	@touch $@

.venv/dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable '.[clinic,histology,tuning,demos,control,cluster,dev]'
	@touch $@ .venv/core
