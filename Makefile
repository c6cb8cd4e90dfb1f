# Each target sets up the virtual environment that it needs, with plain venv and pip.
PYTHON ?= python3
BIN := .venv/bin
FRAMEWORKS_BIN := .venv-frameworks/bin

.PHONY: demo test lint schema

demo: $(BIN)/.installed
	$(BIN)/convspec verify examples/unet.yaml
	$(BIN)/convspec solve padding --input 224 --kernel 3 --stride 2

test: $(BIN)/.test
	$(BIN)/python -m pytest -q

lint: $(BIN)/.lint
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

schema: $(BIN)/.installed
	$(BIN)/convspec schema > schemas/convspec.schema.json

$(BIN)/.installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

$(BIN)/.test $(BIN)/.lint: $(BIN)/.%: $(BIN)/.installed
	$(BIN)/pip install --quiet --editable ".[$*]"
	touch $@

include $(wildcard make/*.mk)
