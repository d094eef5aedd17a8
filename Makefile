VENV ?= .venv
BIN = $(VENV)/bin
PYTHON_VERSION := $(shell cat .python-version)
# uv finds or downloads that Python. Without a uv on PATH, one is installed into .uv.
UV := $(or $(shell command -v uv),.uv/bin/uv)
INSTALL_HINT = { echo "topoviz needs Python $(PYTHON_VERSION). Install uv \
(https://docs.astral.sh/uv/) or Python $(PYTHON_VERSION) with its venv module, then run make again." >&2; exit 1; }

.PHONY: run install test test-all lint studies paper

run: $(VENV)/.installed
	$(BIN)/topoviz app

install: $(VENV)/.dev

# Two workers with one thread each are faster than one worker on two cores.
PYTEST = OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile

test: $(VENV)/.dev
	$(PYTEST) -m "not slow"

test-all: $(VENV)/.dev
	$(PYTEST)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Rebuilds the four bundled studies.
studies: $(VENV)/.installed
	PATH="$(abspath $(BIN)):$$PATH" bash benchmarks/studies.sh bundled

# Both papers' tables for another model, under our protocol and theirs: make paper MODEL=llama
paper: $(VENV)/.installed
	PATH="$(abspath $(BIN)):$$PATH" bash benchmarks/studies.sh paper $(MODEL)

# From /, because a pyenv shim fails in a directory whose .python-version it has not installed.
.uv/bin/uv:
	cd / && python3 -m venv "$(CURDIR)/.uv" && "$(CURDIR)/.uv/bin/pip" install -q uv || $(INSTALL_HINT)

$(VENV)/.created: .python-version | $(UV)
	$(UV) venv --clear --seed --python $(PYTHON_VERSION) $(VENV) || $(INSTALL_HINT)
	touch $@

$(VENV)/.installed: $(VENV)/.created pyproject.toml
	$(UV) pip install --python $(VENV) --compile-bytecode --editable .
	touch $@

$(VENV)/.dev: $(VENV)/.installed
	$(UV) pip install --python $(VENV) --compile-bytecode --editable ".[dev]"
	touch $@
