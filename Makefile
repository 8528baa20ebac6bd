BIN := .venv/bin
UV_VERSION := 0.14.1
# uv creates the environment, and downloads the Python of .python-version if the machine has none.
UV := $(or $(shell command -v uv),$(CURDIR)/.tools/uv/bin/uv)
# The tests also look for redis-server where the `redis` target puts it.
export PATH := $(PATH):$(CURDIR)/.tools/redis/bin
# uv compiles no bytecode, so Python must cache it, or every new process would compile torch and Ray again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test quick coverage lint reference install lock redis

demo: .venv/.installed  ## Run a search on scikit-learn's digits
	$(BIN)/archwright run examples/demo.yaml

test: install  ## Run every test
	$(BIN)/pytest --numprocesses auto --maxprocesses 8

quick: install  ## Run the short tests, which start no Ray
	$(BIN)/pytest --numprocesses auto --maxprocesses 8 -m "not slow"

coverage:  ## Run every test, and report the lines that none of them reaches
	PYTEST_ADDOPTS="--cov $(PYTEST_ADDOPTS)" $(MAKE) test

lint: .venv/.dev  ## Check style, types and the layering of imports
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

reference: .venv/.dev  ## Generate docs/job-file.md
	$(BIN)/python docs/reference.py > docs/job-file.md

install: .venv/.dev redis  ## Install everything that development needs

# A uv.lock would hold the address of an index. This file holds only names and versions, and pip reads it too.
lock: | $(UV)  ## Pin every direct and transitive dependency at its latest release
	$(UV) pip compile --quiet --upgrade --universal --no-annotate --extra dev pyproject.toml \
	  --custom-compile-command "make lock" --output-file constraints.txt

redis:
	@command -v redis-server > /dev/null || tests/helpers/install-redis

# From /, because a version manager would take .python-version as the python3 to run.
$(CURDIR)/.tools/uv/bin/uv:
	cd / && python3 -m venv $(CURDIR)/.tools/uv
	.tools/uv/bin/pip install --quiet uv==$(UV_VERSION)

.venv/.installed: pyproject.toml constraints.txt .python-version | $(UV)
	$(UV) venv --quiet --allow-existing .venv
	$(UV) pip install --quiet --python .venv --constraints constraints.txt --editable .
	touch $@

.venv/.dev: .venv/.installed
	$(UV) pip install --quiet --python .venv --constraints constraints.txt --editable '.[dev]'
	touch $@
