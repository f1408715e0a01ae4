PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo client-wheel test test-slow lint install install-dev

demo: install
	$(BIN)/flead demo

client-wheel:
	@PYTHONPATH=common:client:server:lab $(PYTHON) -m flead.client_wheel dist

test: install-dev
	$(BIN)/pytest -q -n 2 --dist worksteal -m "not slow"

test-slow: install-dev
	$(BIN)/pytest -q -n 2 --dist loadfile -m slow

lint: install-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	NO_MKDOCS_2_WARNING=1 $(BIN)/mkdocs build --strict

install:
	@$(PYTHON) scripts/install.py --quiet

install-dev:
	@$(PYTHON) scripts/install.py --dev --quiet
