PYTHON ?= python3
BIN := .venv/bin

PYTHONS ?= 3.11 3.13
PYTEST := -m pytest -n 2 --dist loadfile

.PHONY: mnist test lint benchmark test-slow test-installs test-oldest

mnist: .venv/.installed  ## Train on MNIST, export, and draw pictures
	$(BIN)/python examples/train_mnist.py

test: .venv/.installed-test
	$(BIN)/python $(PYTEST) -m "not slow"

test-slow: .venv/.installed-test  ## Run the worker processes and the longer examples
	$(BIN)/python $(PYTEST) -m slow

test-installs: .venv/.installed-release  ## Use the wheel and a git URL, outside the checkout
	UV=$(abspath $(BIN)/uv) tests/installs.sh $(PYTHONS)

test-oldest: .venv/.installed-release  ## Run the tests on the oldest versions allowed
	$(BIN)/uv venv --quiet --clear --python 3.11 .venv-oldest
	$(BIN)/uv pip install --python .venv-oldest --resolution lowest-direct --compile-bytecode -e ".[test]"
	.venv-oldest/bin/python $(PYTEST)

lint: .venv/.installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: .venv/.installed .venv-peers/.installed  ## kvae's speed beside its peers'
	$(BIN)/python benchmarks/speed/run.py --peers .venv-peers/bin/python

.venv-peers/.installed: benchmarks/speed/peers.txt
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/python -m pip install --quiet -r $<
	touch $@

.venv/.installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet -e .
	touch $@

.venv/.installed-%: .venv/.installed
	$(BIN)/python -m pip install --quiet -e ".[$*]"
	touch $@
