PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo ui test test-browser test-kills lint bench

demo: $(VENV)/.installed
	$(BIN)/datafactory demo

ui: demo
	$(BIN)/datafactory ui -c demo

test: $(VENV)/.installed-dev
	$(BIN)/pytest -n auto --maxprocesses 4 --dist worksteal

test-browser: $(VENV)/.installed-dev
	$(BIN)/pytest -m browser tests/browser

test-kills: $(VENV)/.installed-dev
	DATAFACTORY_KILLS=50 $(BIN)/pytest tests/faults/test_kills.py

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/.installed-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable ".[$*]"
	touch $@ $(VENV)/.installed
