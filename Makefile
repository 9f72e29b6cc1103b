PYTHON ?= python3
BIN := .venv/bin
# The version that geonudge is developed with; the package itself takes a range.
TORCH := torch==2.13.0

.PHONY: demo test lint docs

demo: .venv/.installed
	$(BIN)/geonudge demo

test: .venv/.developing
	$(BIN)/pytest -n 2

lint: .venv/.developing
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/.developing
	$(BIN)/mkdocs build --strict

.venv/.installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet $(TORCH)
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/.developing: .venv/.installed
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@
