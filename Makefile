# Each target sets up what it needs in .venv. PYTHON must be 3.11 or later.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint format bench schemas constraints

demo: .venv/installed
	$(BIN)/headwaiter demo

# Many tests wait on processes and leases, so four workers suit even two cores.
# Compiling first spares each of those processes from doing so, where Python is told not to cache.
test: .venv/installed-dev
	$(BIN)/python -m compileall -q headwaiter
	$(BIN)/pytest -q -n 4 --dist worksteal $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: .venv/installed-dev
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .

bench: .venv/installed-dev
	$(BIN)/python -m bench.compare $(ARGS)

schemas: .venv/installed
	$(BIN)/python -m headwaiter.protocol.publish

constraints: .venv/installed-dev
	$(BIN)/uv pip compile pyproject.toml --all-extras --universal --python-version 3.11 --upgrade \
		--no-header --no-annotate --no-emit-package headwaiter --quiet --output-file constraints.txt

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet uv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/uv
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python -c constraints.txt -e .
	touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/uv
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python -c constraints.txt -e ".[dev]"
	touch $@
