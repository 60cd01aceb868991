PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --quiet
# The tests' PyTorch. Naming it first keeps pip from choosing a newer, far larger build.
TORCH := torch==2.13.0
# The modules that Windows never imports.
UNIX_ONLY := /(keeper|kernel|linux|overlay|seccomp|syscalls|trial)\.py$$

.PHONY: demo test quick lint bench docs browser

demo: $(VENV)/demo.done  ## Check a small faulty example. Status 1 means that the fault was found.
	$(BIN)/dryfit check examples/leaves.py; test $$? -eq 1

test: $(VENV)/test.done browser  ## Every test, against the real frameworks.
	$(BIN)/python -m compileall -q src  # the tests start dryfit hundreds of times
	$(BIN)/pytest -n auto --dist worksteal

quick: $(VENV)/dev.done  ## Rules, parsers and reports, in seconds.
	$(BIN)/pytest -q tests/unit tests/diagnosis -m "not framework"

lint: $(VENV)/dev.done
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy --platform darwin --cache-dir .mypy_cache/darwin
	$(BIN)/mypy --platform win32 --cache-dir .mypy_cache/win32 --follow-imports silent --exclude '$(UNIX_ONLY)'
	$(BIN)/lint-imports

bench: $(VENV)/test.done  ## The figures in docs/benchmarks.md.
	for name in speed overhead growth run scan explain; do $(BIN)/python benchmarks/$$name.py || exit; done

docs: $(VENV)/dev.done  ## docs/causes.md, from the rules.
	$(BIN)/python docs/write_causes.py

browser:  ## Chromium, in which the tests open the HTML report.
	@if command -v chromium || command -v chromium-browser || command -v google-chrome; then :; \
	elif [ "$$(id -u)" = 0 ] && command -v apt-get >/dev/null; then \
		apt-get update -qq && DEBIAN_FRONTEND=noninteractive \
		apt-get install -qq --no-install-recommends chromium >/dev/null; \
	else \
		echo "The tests need Chromium on PATH. On Debian: sudo apt-get install chromium" >&2; exit 1; \
	fi

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/demo.done: pyproject.toml | $(BIN)/python
	$(PIP) $(TORCH) numpy pillow --editable .
	touch $@

$(VENV)/dev.done: pyproject.toml | $(BIN)/python
	$(PIP) --editable '.[dev]'
	touch $@

$(VENV)/test.done: pyproject.toml | $(BIN)/python
	$(PIP) $(TORCH)
	# aiobotocore allows few releases of botocore. Settling those first saves minutes of backtracking.
	$(PIP) 'aiobotocore' 's3fs>=2025'
	$(PIP) "boto3==$$($(BIN)/python -c 'import botocore; print(botocore.__version__)')" \
		--editable '.[dev,test-frameworks,test-services]'
	touch $@
