# Each target sets up what it needs, in .venv. PYTHON must be 3.11 to 3.14.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test tools lint docs benchmarks campaign

demo: tools
	$(BIN)/upmass demo

test: .venv/dev-installed tools
	@# One more worker than cores, as many tests wait for other processes.
	$(BIN)/pytest -n $$(($$(getconf _NPROCESSORS_ONLN) + 1)) --dist worksteal

# Without these tools the demo and the tests still run what they can, so a failure here stops neither.
tools: .venv/installed
	$(BIN)/upmass install-python36 || true
	$(BIN)/upmass install-cuda || true

lint: .venv/dev-installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/lint-imports --no-logo
	$(BIN)/mypy
	@# One by one, as jobs are not packages and reuse file names.
	for program in benchmarks payload/cuda_demo payload/fetch payload/probe payload/starter* examples/*.py \
		$$(dirname $$(ls examples/*/*.py examples/*/*/*.py) | uniq); do $(BIN)/mypy $$program || exit; done
	$(BIN)/vermin -t=3.6- --eval-annotations --violations --no-tips payload ground/upmass/twin/payload/wrappers

docs: .venv/dev-installed
	$(BIN)/python tests/support/manual.py

benchmarks: .venv/dev-installed
	$(BIN)/python benchmarks/ground.py

campaign: .venv/dev-installed
	$(BIN)/python tests/campaign/run.py --seeds 0:5000
	$(BIN)/python tests/campaign/run.py --seeds 0:1000 --store

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet "pip>=25.1"
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/dev-installed: .venv/installed
	$(BIN)/python -m pip install --quiet --group dev
	touch $@
