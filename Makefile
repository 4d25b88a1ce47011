PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

# The quick tier of the tests. The slow tier is all the others.
QUICK := tests/unit tests/migration tests/integration/mock tests/integration/wbem \
	tests/integration/test_client.py tests/integration/test_providers.py tests/integration/test_workflows.py
PYTEST := $(BIN)/pytest -n 3 --dist loadgroup

.PHONY: demo test test-slow slurm-tools lint bench docs

demo: $(VENV)/.all
	$(BIN)/python examples/demo.py

test: $(VENV)/.dev
	$(BIN)/python -m compileall -q src
	$(PYTEST) $(QUICK)

test-slow: $(VENV)/.dev slurm-tools
	$(BIN)/python -m compileall -q src
	$(PYTEST) tests $(addprefix --ignore=,$(QUICK))

# The tools that drive Slurm's commands in the slow tier.
slurm-tools: $(VENV)/slurm-tools/.installed

$(VENV)/slurm-tools/.installed: tests/integration/slurm/tools/requirements.txt constraints.txt | $(BIN)/python
	$(PYTHON) -m venv $(@D)
	grep -v -e ^packaging= -e ^psutil= constraints.txt > $(@D)/constraints.txt
	$(@D)/bin/pip install --quiet --constraint $(@D)/constraints.txt --requirement $<
	touch $@

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

# make bench ONLY="reads jobs" OPTIONS="--markdown --url http://127.0.0.1:5988"
bench: $(VENV)/.bench
	$(BIN)/python -m compileall -q src
	@$(BIN)/python bench/everything.py $(ONLY) $(OPTIONS)

docs: $(VENV)/.dev
	$(BIN)/python tools/class_reference.py > docs/classes.new && mv docs/classes.new docs/reference/classes.md

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# One stamp for each extra that has been installed.
$(VENV)/.%: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[$*]'
	touch $@
