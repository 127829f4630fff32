# Each target first builds .venv, with the Python in .python-version and the libraries in constraints.txt.
# PYTHON only installs uv, which finds that Python or downloads it.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PYTHON_VERSION := $(shell cat .python-version)
UV := .cache/uv/bin/uv
PI_CONSTRAINTS := firmware_tools/provisioning/pi-constraints.txt
INSTALL := $(UV) pip install --quiet --python $(BIN)/python --constraints constraints.txt --build-constraints constraints.txt
RESOLVE := $(UV) pip compile --quiet --python $(BIN)/python --universal --upgrade --no-header --no-annotate

# uv compiles no bytecode, so without a cache every process would compile TensorFlow's sources again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test system-test lint bench constraints uv

demo: $(VENV)/.host
	$(BIN)/hit2flux demo

test: $(VENV)/.dev
	$(BIN)/pytest -q -n 2 --dist loadfile --ignore tests/system

# These need the Debian packages that .ci/run installs.
system-test: $(VENV)/.dev
	$(BIN)/pytest -q -n 2 --dist loadfile --durations 15 tests/system

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Choose some with, for example: make bench ONLY="speed live"
bench: $(VENV)/.dev
	$(BIN)/python -m benchmarks $(ONLY)

# Pins the latest releases that setup.cfg allows: for workstations, then for the Pi. setuptools builds spidev.
# Workstations share one version of each library, so their pins need no markers.
constraints: $(VENV)/pyvenv.cfg | $(UV)
	echo setuptools | $(RESOLVE) --python-version $(PYTHON_VERSION) --all-extras setup.cfg - -o constraints.txt >/dev/null
	sed -i.bak 's/ ;.*//' constraints.txt && rm constraints.txt.bak
	echo setuptools | $(RESOLVE) --python-version 3.11 --extra pi --extra audio setup.cfg - -o $(PI_CONSTRAINTS) >/dev/null

uv: $(UV)

$(UV):
	$(PYTHON) -m venv --clear .cache/uv
	.cache/uv/bin/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt uv

# Rebuild an environment whose interpreter is missing or has another version.
ifneq ($(shell $(BIN)/python -c 'import sys; print(*sys.version_info[:2], sep=".")' 2>/dev/null),$(PYTHON_VERSION))
.PHONY: $(VENV)/pyvenv.cfg
endif
$(VENV)/pyvenv.cfg: | $(UV)
	$(UV) venv --quiet --clear --python $(PYTHON_VERSION) $(VENV)

# `hit2flux provision --wheels` runs pip.
$(VENV)/.host: setup.cfg constraints.txt $(VENV)/pyvenv.cfg | $(UV)
	$(INSTALL) --editable ".[host]" pip
	touch $@

$(VENV)/.dev: setup.cfg constraints.txt $(VENV)/pyvenv.cfg | $(UV)
	$(INSTALL) --editable ".[host,pi,audio,cluster,dev]"
	touch $@
