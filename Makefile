PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
IMAGE ?= shunter:dev
# Passed to pytest by the targets that test: make test ARGS='-k planner'
ARGS ?=
# Processes for `test`. One of them mostly waits on the control plane.
WORKERS ?= 3
PYTEST = $(BIN)/pytest --numprocesses=$(WORKERS) --dist=loadgroup --no-loadscope-reorder
# A command for `models` to run while it serves them.
RUN ?=

export PIP_DISABLE_PIP_VERSION_CHECK := 1
# The demo installs without compiling, and relies on Python to cache what it imports.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: help install demo demo-real models test test-unit test-integration test-vllm test-tune fuzz lint generate lock image e2e e2e-install e2e-compatibility e2e-browser e2e-cluster soak e2e-up e2e-test e2e-down

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / {printf "%-18s %s\n", $$1, $$2}' $(MAKEFILE_LIST)

install: $(VENV)/.dev ## Set up .venv with Shunter and its development tools

demo: $(VENV)/.runtime ## Plan and run a workflow on simulated models
	@$(BIN)/shunter demo

demo-real: $(VENV)/.testbed ## The same on two small real models under llama.cpp
	@$(BIN)/python -m testbed.demo

models: $(VENV)/.testbed ## Serve those two models at the ports of examples/triage, until Ctrl-C or the end of RUN
	@$(BIN)/python -m testbed.serve $(RUN)

test: install ## Run the unit, parity and integration tests
	$(PYTEST) $(ARGS)

test-unit: install ## Run the tests that need nothing but Python
	$(BIN)/pytest --numprocesses=auto --maxprocesses=$(WORKERS) --dist=worksteal tests/unit $(ARGS)

test-integration: install ## Run the tests that need real components, or start processes
	$(PYTEST) tests/integration $(ARGS)

test-vllm: install ## Check our reader, client and router against real vLLM on the CPU; installs several GB
	$(BIN)/python -m testbed.vllm.install
	$(BIN)/pytest e2e/vllm $(ARGS)

test-tune: install ## Tune a judge on SmolLM2 135M and load the adapter in real vLLM; installs several GB
	$(BIN)/pip install --quiet --editable '.[tune]'
	$(BIN)/python -m testbed.vllm.install
	$(BIN)/pytest e2e/tune $(ARGS)

fuzz: install ## Fuzz Shunter's own parsers, each for 30 s; ARGS='trace --seconds 300' chooses
	$(BIN)/pip install --quiet --editable '.[fuzz]'
	$(BIN)/python -m fuzz $(ARGS)

lint: install ## Check style, types, import layers, declared dependencies and the GitHub workflows
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo
	$(BIN)/deptry operator testbed benchmarks tests e2e fuzz
	$(BIN)/deptry operator --optional-dependencies-dev-groups dev,testbed,fuzz
	"$$($(BIN)/python -m testbed.tools actionlint)" .github/workflows/*.yaml

generate: install ## Regenerate the CRDs, schemas, reference pages and plain manifests
	$(BIN)/python -m shunter.spec.kinds.generate
	$(BIN)/python -m shunter.router.openapi >docs/openapi.json
	$(BIN)/python -m shunter.cli.reference >docs/reference/cli.md
	$(BIN)/python -m testbed.reference
	$(BIN)/python -m testbed.plain

lock: install ## Pin the image's dependencies in requirements.txt; ARGS=--upgrade takes newer ones
	$(BIN)/uv pip compile pyproject.toml --extra language --extra mcp --extra otel --python-version 3.12 \
		--python-platform linux --no-annotate --custom-compile-command 'make lock' --quiet -o requirements.txt $(ARGS)

image: ## Build the container image with Docker, tagged as IMAGE
	docker build --tag $(IMAGE) .

e2e: e2e-cluster e2e-install e2e-compatibility e2e-browser ## Run all the end-to-end tests

e2e-install: install ## Test that each way of installing leads to a working demo
	$(BIN)/pytest e2e/install

e2e-compatibility: install ## Test each public release, installed from git history, against this code
	$(BIN)/pytest e2e/compatibility $(ARGS)

e2e-browser: install ## Test the web page; needs `chromium` on the PATH
	$(BIN)/pytest e2e/browser

e2e-cluster: install ## Build the image, start a cluster, test the chart on it, and remove it
	$(BIN)/python -m testbed.e2e run $(ARGS)

soak: install ## Inject faults under steady traffic, on a new one-node cluster; about 10 minutes
	$(BIN)/python -m testbed.e2e run e2e/soak --capture=no $(ARGS)

e2e-up: install ## Start the end-to-end cluster and leave it running
	$(BIN)/python -m testbed.e2e up

e2e-test: install ## Rebuild the image and run the cluster tests on that cluster
	$(BIN)/python -m testbed.e2e test $(ARGS)

e2e-down: install ## Remove that cluster
	$(BIN)/python -m testbed.e2e down

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Shunter needs Python 3.11 or later; try: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)

# Each stamp covers those before it, so the larger installs also satisfy the smaller.
$(VENV)/.runtime: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --no-compile --editable .
	@touch $@

$(VENV)/.testbed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --no-compile --editable '.[testbed]'
	@touch $@ $(VENV)/.runtime

$(VENV)/.dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --no-compile --editable '.[dev]'
	@touch $@ $(VENV)/.testbed $(VENV)/.runtime
