# Each target does its own set-up. uv finds or fetches the Python 3.10 that NNabla needs.
BIN := .venv/bin
BIOME := .tools/node_modules/.bin/biome
UV := $(if $(shell command -v uv),uv,.tools/bin/uv)

.PHONY: mnist test lint bench screenshots

mnist: .venv/has-examples
	$(BIN)/python examples/mnist_train.py $(ARGS)
	@echo "TensorBoard is installed as $(BIN)/tensorboard. Start it, then open http://localhost:6006"

# Hundreds of the tests start a Python. Each would compile the package anew wherever it may not cache bytecode, and start
# NumPy's threads, which spin. Files run in the order of their names, so that the slow ones do not come last.
test: .venv/has-dev
	$(BIN)/python -m compileall -q nnabla_tensorboard
	OPENBLAS_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses auto --dist loadfile --no-loadscope-reorder $(ARGS)

lint: .venv/has-dev $(BIOME)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIOME) check --error-on-warnings

bench: .venv/has-dev
	$(BIN)/python benchmarks/run.py $(ARGS)

screenshots: .venv/has-dev
	$(BIN)/python docs/screenshots.py $(ARGS)

.venv/has-%: setup.cfg setup.py nnabla_tensorboard/_summaries/_tally.c | .venv/pyvenv.cfg $(filter .tools/%,$(UV))
	$(UV) pip install --python $(BIN)/python --compile-bytecode --reinstall-package nnabla-tensorboard --editable ".[$*]"
	touch $@

.venv/pyvenv.cfg: | $(filter .tools/%,$(UV))
	$(UV) venv --python 3.10 .venv

# From another directory, because here pyenv would want the Python in .python-version, which may be missing.
.tools/bin/uv:
	cd / && python3 -m venv "$(CURDIR)/.tools"
	.tools/bin/python -m pip install --quiet uv

# It lints the tab's JavaScript and CSS. Only this needs npm.
$(BIOME):
	npm install --silent --prefix .tools --no-save --no-package-lock @biomejs/biome@2.6.11
