# Every target sets up what it needs in .venv. The machine needs only Python 3.11+ and make.
PYTHON ?= python3
BIN := .venv/bin
UV := UV_SYSTEM_CERTS=1 $(BIN)/uv
# Container images often set it, and every command would then compile its libraries anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-quick lint serve check check-reports check-torch

demo: .venv/.product
	$(BIN)/bisectrix bisect reproducers/packaging-epoch-wildcard/repro.py

serve: .venv/.product
	$(BIN)/bisectrix serve

# Many tests wait for a process, so three workers keep two cores busy.
test: .venv/.development
	$(BIN)/pytest -n 3 --dist worksteal -ra $(ARGS)

# The tests that start no sandbox, no service and no browser.
test-quick: .venv/.development
	$(BIN)/pytest -n 2 tests/judge tests/search tests/propose tests/knowledge tests/report $(ARGS)

lint: .venv/.development
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

check: .venv/.product
	$(BIN)/python scripts/check_reproducers.py small $(ARGS)

check-reports: .venv/.product
	$(BIN)/python benchmarks/reports.py benchmarks/bug_reports/* $(ARGS)

check-torch: .venv/.product
	$(BIN)/python scripts/check_reproducers.py torch $(ARGS)

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check -c requirements-dev.txt uv

.venv/.product: pyproject.toml requirements-dev.txt | $(BIN)/uv
	$(UV) pip install --quiet --python .venv -c requirements-dev.txt -e .
	@touch $@

.venv/.development: pyproject.toml requirements-dev.txt | $(BIN)/uv
	$(UV) pip install --quiet --python .venv -r requirements-dev.txt -e .
	@touch $@
