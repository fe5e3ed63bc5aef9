# Every target sets up what it needs. Only Python 3.11 or later and make are assumed.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALLED := $(VENV)/.installed

.PHONY: demo test postgres-test cluster-test recovery-test chaos fault-simulation lint bench install

demo: install
	$(BIN)/pgsched demo

# Each worker has servers of its own, and a file's tests share fixtures. Tests with servers often wait, so three
# workers keep two cores busy.
test: install
	$(BIN)/pytest --numprocesses 3 --dist loadfile --no-loadscope-reorder $(ARGS)

# On the oldest version that pgsched supports: migrations, writes, and tests that between them run every query.
SQL_TESTS := tests/store tests/tenants/test_privacy.py \
	$(patsubst %,tests/explain/test_%.py,api causes commands questions record search troubles why)
postgres-test:
	PGSCHED_POSTGRES_VERSION=14 $(MAKE) test ARGS="$(SQL_TESTS) $(ARGS)"

# Needs root. It runs a real kubelet, apart from the machine: see docs/cluster-test.md.
cluster-test: install
	PYTHONPATH=tests $(BIN)/python -m cluster $(ARGS)

# Needs Docker with Compose. `make test` runs the same scenarios on the sandbox.
recovery-test: install
	RECOVERY_STACK=compose $(BIN)/pytest tests/recovery $(ARGS)

chaos: install
	PYTHONPATH=tests $(BIN)/python -m chaos $(ARGS)

fault-simulation: install
	PYTHONPATH=tests $(BIN)/python -m faults $(ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: install
	$(BIN)/python -m benchmarks $(ARGS)

# Where Python may not write bytecode, each process that a test starts would compile what has changed.
install: $(INSTALLED)
	@$(BIN)/python -m compileall -q sched migrations

$(INSTALLED): pyproject.toml | $(BIN)/uv
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python --editable '.[sandbox]' --group dev
	touch $@

# Debian's Python cannot put pip into a new environment unless python3-venv is installed. Its own pip can fill in.
$(BIN)/uv:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("pgsched needs Python 3.11 or later: set PYTHON")'
	$(PYTHON) -m venv --without-pip $(VENV)
	if $(BIN)/python -m ensurepip >/dev/null 2>&1; then $(BIN)/python -m pip install --quiet uv; \
	elif $(PYTHON) -m pip --version >/dev/null 2>&1; then $(PYTHON) -m pip --python $(BIN)/python install --quiet uv; \
	else echo "This Python has no pip. On Debian or Ubuntu, install python3-venv." >&2; exit 1; fi
