PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.installed

.PHONY: study test lint lab install figures

study: $(READY)
	$(BIN)/llm4gcl run $(ARGS)

# One thread for each worker: the tests' tensors are too small to share among more.
test: $(READY)
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest -n auto --maxprocesses 4 --dist worksteal $(ARGS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# Redraw the published run, and copy its scoreboard into the docs.
figures: $(READY)
	$(BIN)/llm4gcl figures figures
	sed -e '/^<!-- scoreboard/,/^<!-- end/{/^<!--/!d;}' \
	    -e '/^<!-- scoreboard/r figures/figures/scoreboard.md' docs/results.md > docs/results.new
	mv docs/results.new docs/results.md

lab: $(READY)
	$(BIN)/jupyter lab notebooks

install: $(READY)

$(READY): requirements.txt pyproject.toml
	$(PYTHON) -c "import sys; sys.exit(sys.version_info < (3, 11) and 'Python 3.11+ is needed.')"
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet -r requirements.txt -e ".[cluster,lab,dev]"
	touch $@
