PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --quiet
# Bytecode cannot be kept under the guard, so without it every check would compile its framework.
UV := $(BIN)/uv pip install --quiet --compile-bytecode --python $(VENV)
# The tests' PyTorch. Naming it keeps an installer from choosing a newer, far larger build.
TORCH := torch==2.13.0
# The modules that Windows never imports.
UNIX_ONLY := /(keeper|kernel|linux|overlay|seccomp|syscalls|trial)\.py$$
# The tests start dryfit hundreds of times.
PYTEST := $(BIN)/python -m compileall -q src && $(BIN)/pytest -n auto --dist worksteal

.PHONY: demo test quick record snapshots lint bench docs setup browser

demo: $(VENV)/demo.done  ## Check a small faulty example. Status 1 means that the fault was found.
	$(BIN)/dryfit check examples/leaves.py; test $$? -eq 1

test: setup  ## Every test, against the real frameworks.
	$(PYTEST)

quick: $(VENV)/dev.done  ## The tests that need no framework and are fast.
	$(PYTEST) -q -m 'not framework and not slow'

snapshots: $(VENV)/dev.done  ## Accept the reports that the recorded journals now give.
	$(PYTEST) -q tests/diagnosis -m 'not framework' --update-snapshots

record: setup  ## Check every program of tests/diagnosis for real, and record it again.
	$(PYTEST) tests/diagnosis --record

# The contracts come first, as they import dryfit, which `make -j lint setup` later installs again.
lint: $(VENV)/dev.done
	$(BIN)/lint-imports
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy --platform darwin --cache-dir .mypy_cache/darwin
	$(BIN)/mypy --platform win32 --cache-dir .mypy_cache/win32 --follow-imports silent --exclude '$(UNIX_ONLY)'

bench: $(VENV)/test.done  ## The figures in docs/benchmarks.md.
	for name in speed overhead growth memory run scan explain; do $(BIN)/python benchmarks/$$name.py || exit; done

docs: $(VENV)/dev.done  ## docs/causes.md, from the rules.
	$(BIN)/python docs/write_causes.py

setup: $(VENV)/test.done browser  ## All that `make test` needs.

browser: | $(BIN)/uv  ## Chromium, in which the tests open the HTML report.
	@PATH="$(BIN):$$PATH"; command -v chromium || command -v chromium-browser || \
		command -v google-chrome || sh tests/get_chromium.sh $(VENV)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(BIN)/uv: | $(BIN)/python
	$(PIP) uv

$(VENV)/demo.done: pyproject.toml | $(BIN)/python
	$(PIP) $(TORCH) numpy pillow --editable .
	touch $@

$(VENV)/dev.done: pyproject.toml | $(BIN)/uv
	$(UV) --editable '.[dev]'
	touch $@

# PyTorch comes from pip, which may be set up with a build for this machine. TensorFlow is named
# before the rest, or uv would take an older one to go with the newest h5py.
$(VENV)/test.done: $(VENV)/dev.done
	$(PIP) --no-deps $(TORCH)
	$(UV) $(TORCH) tensorflow --editable '.[dev,test-frameworks,test-services]'
	touch $@
