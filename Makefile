PYTHON ?= python3
BIN := .venv/bin
LOWEST := .venv-lowest
RUNNABLE := .venv/runnable
INSTALLED := .venv/installed

.PHONY: run install test test-lowest lint docs

run: $(RUNNABLE)
	$(BIN)/gameagents run --gin configs/sc2.gin $(ARGS)

install: $(INSTALLED)

# Many tests wait for other processes, so a third keeps two cores busy.
test: $(INSTALLED)
	$(BIN)/pytest -n 3 $(ARGS)

# With the oldest version of each library that pyproject.toml allows. pip installs torch, as it may know of a CPU build.
test-lowest:
	$(PYTHON) -m venv --clear $(LOWEST)
	$(LOWEST)/bin/python -m pip install --no-compile --no-deps uv torch==2.13.0
	$(LOWEST)/bin/uv pip install --python $(LOWEST) --resolution lowest-direct -e '.[atari,cluster,onnx,openspiel,pettingzoo,sweep]' \
		'hypothesis>=6.177' 'playwright>=1.66' 'pytest>=8.4' 'pytest-xdist>=3.8'
	NUMBA_CACHE_DIR=$(abspath $(LOWEST))/numba $(LOWEST)/bin/pytest -n 3 $(ARGS)

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(INSTALLED)
	$(BIN)/mkdocs build

$(RUNNABLE): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install -c constraints.txt -e .
	touch $@

# uv is several times as fast as pip, which again installs torch.
$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --no-compile --no-deps -c constraints.txt uv torch
	$(BIN)/uv pip install --python .venv -c constraints.txt -e '.[dev]'
	touch $@ $(RUNNABLE)
