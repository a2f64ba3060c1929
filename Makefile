VENV ?= .venv
PORT ?= 8000
BIN := $(VENV)/bin
PYTHON_VERSION := $(shell cat .python-version)

# uv finds or downloads that Python. If uv is not on PATH, it is installed into .uv.
LOCAL_UV := .uv/bin/uv
UV ?= $(or $(shell uv --version >/dev/null 2>&1 && command -v uv),$(LOCAL_UV))
UV_BOOTSTRAP := $(filter $(LOCAL_UV),$(UV))
ifdef SSL_CERT_FILE
export UV_SYSTEM_CERTS ?= 1
endif
CREATE_VENV = $(UV) venv --quiet --no-project --clear --python $(PYTHON_VERSION)
INSTALL = $(UV) pip install --quiet --constraints constraints.txt --build-constraints constraints.txt

.PHONY: demo serve test lint bench install constraints vendor FORCE

demo: out/footage/street.mp4
	$(BIN)/followspot run pipeline.yaml

serve: out/footage/street.mp4
	$(BIN)/followspot serve --port $(PORT) --media-root out/footage --data-dir out/data

out/footage/street.mp4: $(VENV)/.installed
	$(BIN)/python -m followspot.operators.sources.synthetic $@

test: $(VENV)/.dev
	$(BIN)/pytest --numprocesses 2 --dist loadgroup

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

bench: $(VENV)/.dev .venv-peers/.installed
	$(BIN)/python benchmarks/step_speed.py "$(FOLLOWSPOT_DATA)/eval/short" .venv-peers/bin/python
	$(BIN)/python benchmarks/host_time.py
	$(BIN)/python benchmarks/real_video.py "$(FOLLOWSPOT_DATA)"/eval/counting/*
	$(BIN)/python benchmarks/engines.py
	$(BIN)/python benchmarks/interfaces.py
	$(BIN)/python benchmarks/batch.py
	$(BIN)/python benchmarks/service.py
	$(BIN)/python benchmarks/page.py

install: $(VENV)/.installed

# python3 runs outside the checkout, where .python-version cannot make pyenv's shim fail.
$(LOCAL_UV):
	cd / && python3 -m venv --clear "$(CURDIR)/.uv"
	.uv/bin/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt uv

# An environment is replaced if its interpreter is missing, broken or of another version.
# Only the default VENV is cleared without a pyvenv.cfg, since another may be any directory.
VENV_VERSION := $(shell $(BIN)/python -c 'import sys; print(*sys.version_info[:2], sep=".")' 2>/dev/null)
$(VENV)/pyvenv.cfg: $(if $(filter $(PYTHON_VERSION),$(VENV_VERSION)),,FORCE) | $(UV_BOOTSTRAP)
	$(CREATE_VENV) $(if $(filter .venv,$(VENV)),--force) $(VENV)

# uv's environments have no pip, which users need for extras and plugins.
$(VENV)/.installed: $(VENV)/pyvenv.cfg pyproject.toml constraints.txt | $(UV_BOOTSTRAP)
	$(INSTALL) --python $(BIN)/python --editable . pip
	touch $@

$(VENV)/.dev: $(VENV)/.installed | $(UV_BOOTSTRAP)
	$(INSTALL) --python $(BIN)/python --editable '.[dev]'
	touch $@

# CSRT is in OpenCV's contrib build, which cannot share an environment with the headless one.
.venv-peers/.installed: .python-version | $(UV_BOOTSTRAP)
	$(CREATE_VENV) --force .venv-peers
	$(INSTALL) --python .venv-peers/bin/python opencv-contrib-python-headless
	touch $@

# Pins the latest releases for every platform, from Python 3.12 up so that GPU hosts are covered.
constraints: | $(UV_BOOTSTRAP)
	echo pip | $(UV) pip compile --quiet pyproject.toml - --all-extras --universal --upgrade \
		--python $(PYTHON_VERSION) --python-version 3.12 --no-annotate \
		--custom-compile-command 'make constraints' --output-file constraints.txt

# Only for updating the page's libraries. Their copies are committed, so users need no Node.
VENDOR := followspot/dashboards/static/vendor
vendor:
	npm install --no-package-lock --ignore-scripts
	sed '/sourceMappingURL/d' node_modules/preact/dist/preact.mjs > $(VENDOR)/preact.js
	sed '/sourceMappingURL/d; s|from"preact"|from"./preact.js"|' \
		node_modules/preact/hooks/dist/hooks.mjs > $(VENDOR)/hooks.js
	cp node_modules/htm/dist/htm.mjs $(VENDOR)/htm.js
	cp node_modules/uplot/dist/uPlot.iife.min.js $(VENDOR)/uplot.js
	cp node_modules/uplot/dist/uPlot.min.css $(VENDOR)/uplot.css
	for name in htm preact uplot; do cp node_modules/$$name/LICENSE $(VENDOR)/$$name.LICENSE; done
