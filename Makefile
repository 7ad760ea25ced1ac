PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed

# For test-lowest and test-newest: their Pythons, the folder of their environments, and the tests.
OLDEST ?= python3.11
NEWEST ?= python3.15
ENVS ?= .venvs
TESTS ?= -n 2

.PHONY: demo test lint docs wheel test-lowest test-newest

demo: $(INSTALLED)
	$(BIN)/credibly demo

test: $(INSTALLED)
	$(BIN)/pytest -n 2

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

docs: $(INSTALLED)
	$(BIN)/zensical build --strict --clean

wheel: $(INSTALLED)
	.ci/wheel $(BIN)/python

test-lowest: $(ENVS)/lowest/installed
	$(<D)/bin/pytest $(TESTS)

test-newest: $(ENVS)/newest/installed
	$(<D)/bin/pytest $(TESTS)

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@

$(ENVS)/lowest/installed: pyproject.toml constraints.txt .ci/floors.py
	$(OLDEST) -m venv --clear $(@D)
	$(@D)/bin/python .ci/floors.py > $(@D)/floors.txt
	$(@D)/bin/pip install --quiet --no-compile -c constraints.txt -c $(@D)/floors.txt -e ".[test]"
	touch $@

$(ENVS)/newest/installed: pyproject.toml
	$(NEWEST) -m venv --clear $(@D)
	$(@D)/bin/pip install --quiet --no-compile -e ".[test]"
	touch $@
