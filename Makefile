PYTHON ?= python3
BIN := .venv/bin
LOWER_BOUNDS = $(shell sed -n '/^dependencies/,/^]/s/.*"\(.*\)>=\(.*\)".*/\1==\2/p' pyproject.toml)

.PHONY: demo test lint docs

demo: .venv/.installed
	$(BIN)/python -m pairdata.viz

test: .venv/.installed
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest -q -n auto --maxprocesses 4 --dist worksteal

lint: .venv/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/pydoclint --quiet pairdata transforms
	$(BIN)/python tools/check_docstrings.py
	$(BIN)/lint-imports
	$(BIN)/mypy -p pairdata
	$(BIN)/mypy tools examples

docs: .venv/.installed
	$(BIN)/zensical build --strict --clean

# pip searches for many minutes for test tools that fit together, so uv installs those.
.venv/.installed: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install -q uv $(if $(OLDEST),,-e .)
	$(BIN)/uv pip install -q --compile-bytecode --python $(BIN)/python -e '.[dev]' $(if $(OLDEST),$(LOWER_BOUNDS))
	touch $@
