# Each target makes the environment that it needs, in .venv.
#   make run ARGS="--http 127.0.0.1:8080"     make test ARGS="tests/catalog -x"

PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --editable

.PHONY: run test lint
.NOTPARALLEL: # two pips must not write to one environment

# With exec, a signal that make passes on reaches the node and not a shell.
run: $(VENV)/.run
	exec $(BIN)/droonga serve $(ARGS)

test: $(VENV)/.test
	$(BIN)/python -m pytest $(ARGS)

lint: $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The targets are stamps, written last, so that an interrupted step runs again.
$(VENV)/.made:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || { \
		echo "Python 3.11 or newer is needed; name one, as in: make PYTHON=python3.12" >&2; exit 1; }
	$(PYTHON) -m venv $(VENV)
	@touch $@

$(VENV)/.run: $(VENV)/.made pyproject.toml
	$(INSTALL) .
	@touch $@

$(VENV)/.test $(VENV)/.lint: $(VENV)/.%: $(VENV)/.made pyproject.toml
	$(INSTALL) '.[$*]'
	@touch $@ $(VENV)/.run
