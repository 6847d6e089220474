PYTHON ?= $(shell for name in python3 python3.14 python3.13 python3.12 python3.11; do \
	$$name -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && echo $$name && break; done)
BIND ?= 127.0.0.1:8000
# Tests spend much of their time waiting for a cluster, so even two cores keep three busy.
JOBS ?= 3
BIN := .venv/bin
LOCK := $(BIN)/pip-compile --quiet --strip-extras --no-header --no-annotate --no-emit-options

.PHONY: demo setup tools test quick bench chaos image lint lock vendor

# The demo keeps to its own folder and to SQLite, whatever the shell has set for a real installation.
demo: setup
	DATABASE_URL= QUARTERDECK_DATA_DIR="$${QUARTERDECK_DATA_DIR:-.demo}" \
		exec $(BIN)/python manage.py serve --sandbox --examples examples --bind $(BIND)

setup: .venv/.runtime
	@$(BIN)/python -m project.processes.tools helm kubernetes

tools: setup
	@$(BIN)/python -m project.processes.tools helm3 postgres valkey prometheus python helmfile

test: tools .venv/.development
	$(BIN)/pytest --numprocesses $(JOBS) --dist loadfile --no-loadscope-reorder $(ARGS)

quick: .venv/.development
	$(BIN)/pytest -m "not slow" $(ARGS)

bench: setup .venv/.benchmarks
	$(BIN)/python -m benchmarks $(ARGS)

chaos: setup .venv/.development
	$(BIN)/python -m tests.chaos $(ARGS)

image: tools .venv/.development
	$(BIN)/python -m tests.image.build build/image.tar
	CI=true BUILT_IMAGE=build/image.tar $(BIN)/pytest tests/deploy/test_installation.py tests/image/roles.py $(ARGS)

lint: .venv/.development
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	DATABASE_URL= QUARTERDECK_DATA_DIR=.mypy_cache/data $(BIN)/mypy
	$(BIN)/lint-imports

lock: .venv/.development
	$(LOCK) --output-file requirements.txt pyproject.toml
	$(LOCK) --output-file requirements-dev.txt --constraint requirements.txt --extra dev --allow-unsafe pyproject.toml
	$(LOCK) --output-file requirements-bench.txt --constraint requirements-dev.txt --extra bench pyproject.toml

vendor:
	$(PYTHON) scripts/vendor.py

$(BIN)/pip:
	@test -n "$(PYTHON)" || { echo "Quarterdeck needs Python 3.11 or later. Name one: make PYTHON=/path/to/python"; exit 1; }
	$(PYTHON) -m venv .venv

.venv/.runtime: requirements.txt | $(BIN)/pip
	$(BIN)/pip install --disable-pip-version-check --requirement requirements.txt
	@touch $@

.venv/.development: requirements-dev.txt .venv/.runtime
	$(BIN)/pip install --disable-pip-version-check --requirement requirements-dev.txt
	@touch $@

.venv/.benchmarks: requirements-bench.txt .venv/.development
	$(BIN)/pip install --disable-pip-version-check --requirement requirements-bench.txt
	@touch $@
