PYTHON ?= python3
BIN := .venv/bin

PORT ?= 8000
PYTHONS ?= 3.11 3.13
PYTEST := -m pytest -n 2 --dist loadfile --no-loadscope-reorder --durations 15
# TensorFlow never frees what it has compiled, so the tests run in two halves, with new workers.
SECOND_HALF := tests/cli tests/series tests/tables tests/training
QUICK := tests/core/test_mathematics.py tests/likelihoods tests/test_model.py tests/test_interface.py \
	tests/formats tests/data/test_errors.py

.PHONY: mnist browser docs test lint benchmark test-quick test-installs test-oldest

mnist: .venv/.installed  ## Train on MNIST, export, and draw pictures
	$(BIN)/python examples/train_mnist.py

browser: .venv/.installed-litert  ## Serve the page that runs the MNIST model
	$(BIN)/python examples/browser/serve.py --port $(PORT)

docs: .venv/.installed-docs  ## Build the site in build/site. A broken link is an error
	rm -rf build/pages && mkdir -p build/pages
	tar -cf - --exclude='*.npz' --exclude=node_modules --exclude=__pycache__ \
		README.md CHANGELOG.md LICENSE benchmarks docs examples kvae stubs tests | tar -xf - -C build/pages
	$(BIN)/mkdocs build

test: .venv/.installed-test
	$(BIN)/python $(PYTEST) $(SECOND_HALF:%=--ignore %)
	$(BIN)/python $(PYTEST) $(SECOND_HALF)

test-quick: .venv/.installed-test  ## The mathematics, the model and the formats, between commits
	$(BIN)/python $(PYTEST) -m "not slow" $(QUICK)

test-installs: .venv/.installed-release  ## Use the wheel and a git URL, outside the checkout
	UV=$(abspath $(BIN)/uv) tests/installs.sh $(PYTHONS)

test-oldest: .venv/.installed-release  ## Run the tests on the oldest versions allowed
	$(BIN)/uv venv --quiet --clear --python 3.11 .venv-oldest
	$(BIN)/uv pip install --python .venv-oldest --resolution lowest-direct --compile-bytecode -e ".[test]"
	.venv-oldest/bin/python $(PYTEST) $(SECOND_HALF:%=--ignore %)
	.venv-oldest/bin/python $(PYTEST) $(SECOND_HALF)

lint: .venv/.installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: .venv/.installed-test .venv-peers/.installed  ## Takes TABLE= and PHOTOGRAPHS=. See docs/speed.md
	$(BIN)/python benchmarks/speed/run.py $(TABLE) $(PHOTOGRAPHS) --peers .venv-peers/bin/python \
		$(BASELINE:%=--baseline %)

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
