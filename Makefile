PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
LASEAR := $(BIN)/lasear
INSTALLED := $(VENV)/installed

# A CPU build, from a local wheel if pip knows of one. For CUDA, install torch into $(VENV) first.
TORCH ?= torch==2.13.0
TORCH_INDEX ?= https://download.pytorch.org/whl/cpu

C_SOURCES := $(wildcard csrc/*.c)
C_HEADERS := $(wildcard csrc/*.h)
C_TEST := tests/csrc/test_csrc.c
C_FLAGS := -std=gnu11 -O3 -g -fno-math-errno -iquote csrc -Wall -Wextra -Wconversion -Wshadow -Werror

RUN ?= demo/run
MODEL ?= demo/model.lasear

.PHONY: demo test test-c test-c-emulated test-installs lint export calibration wheel-arm
.PHONY: bench bench-accuracy bench-soak

demo: $(INSTALLED)
	PATH="$(abspath $(BIN)):$$PATH" scripts/demo.sh demo

# The permit's tests must reach its every branch. Tests on tflite-runtime skip without its environment.
test: $(INSTALLED) test-c
	$(BIN)/pytest -q tests/edge/test_permit.py --cov lasear.permit --cov-branch --cov-fail-under 100
	LASEAR_TFLITE_PYTHON="$(abspath $(wildcard .venv-tflite/bin/python))" \
	    $(BIN)/pytest -q -n auto --maxprocesses 8 --dist loadfile

test-c: build/test_csrc
	$<

# NEON on a Raspberry Pi 4's core, and the path that an x86 without AVX2 takes.
test-c-emulated: build/test_csrc_arm build/test_csrc_x86
	qemu-aarch64 -cpu cortex-a72 build/test_csrc_arm
	qemu-x86_64 -cpu Nehalem build/test_csrc_x86

test-installs: $(INSTALLED)
	PYTHON=$(BIN)/python scripts/test-installs.sh

lint: $(INSTALLED)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

export: $(INSTALLED)
	$(LASEAR) export "$(RUN)" --out "$(MODEL)" $(OPTIONS)

bench: $(VENV)/peers
	$(BIN)/python tests/bench/peers.py $(OPTIONS)

bench-accuracy: $(VENV)/peers
	$(BIN)/python tests/bench/real_accuracy.py
	$(BIN)/python tests/bench/simulated_accuracy.py

bench-soak: demo
	$(BIN)/python tests/bench/soak.py demo/model.lasear demo/tissues.pulses

calibration: $(INSTALLED)
	$(BIN)/python tests/bench/calibration.py

wheel-arm: $(INSTALLED)
	PYTHON=$(BIN)/python scripts/wheel-arm.sh

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(INSTALLED): pyproject.toml setup.py $(C_SOURCES) $(C_HEADERS) | $(BIN)/python
	$(BIN)/pip show -q torch 2>/dev/null \
	    || $(BIN)/pip install -q --no-deps --no-index "$(TORCH)" 2>/dev/null \
	    || $(BIN)/pip install -q --no-deps --index-url $(TORCH_INDEX) "$(TORCH)"
	$(BIN)/pip install -q -e ".[dev]"
	touch $@

$(VENV)/peers: $(INSTALLED)
	$(BIN)/pip install -q -e ".[bench]"
	touch $@

# The oldest runtime that a board may have. It needs NumPy 1, and Python 3.11 at most.
.venv-tflite/installed:
	$(PYTHON) -m venv .venv-tflite
	.venv-tflite/bin/pip install -q "numpy<2" tflite-runtime==2.14.0 cffi click msgspec tomli tqdm
	touch $@

build/test_csrc: C_FLAGS += -O2 -fsanitize=address,undefined -fno-sanitize-recover=all
build/test_csrc_arm: CC := aarch64-linux-gnu-gcc -static
build/test_csrc_x86: CC := x86_64-linux-gnu-gcc -static
build/test_csrc build/test_csrc_arm build/test_csrc_x86: $(C_TEST) $(C_SOURCES) $(C_HEADERS)
	@mkdir -p build
	$(CC) $(C_FLAGS) $(C_TEST) $(C_SOURCES) -lm -o $@
