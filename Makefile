PYTHON ?= python3
BIN := .venv/bin

.PHONY: mnist test lint benchmark

mnist: .venv/.installed  ## Train on MNIST, export, and draw pictures
	$(BIN)/python examples/train_mnist.py

test: .venv/.installed-test
	$(BIN)/python -m pytest -n 2 --dist loadfile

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
