# Each target installs what it needs, through scripts/setup.sh. docs/building.md describes them.

SHELL := bash
.SHELLFLAGS := -o pipefail -c

export VENV ?= build/venv
BUILD := build/release
NODE_TESTS := build/onnx-1.21/onnx/backend/test/data/node
RUN_PYTHON := PYTHONPATH=$(BUILD)/python $(VENV)/bin/python
WITH_NVRTC_12 := TENON_NVRTC=$(CURDIR)/build/nvrtc-12/nvidia/cuda_nvrtc/lib/libnvrtc.so.12
# Leaves one line with the reason, for any number of tests that GoogleTest skips in a row.
FOLD_SKIPS := sed -u '/: Skipped$$/d; /^[0-9]*: $$/d' | uniq

.PHONY: all product configure demo test test-ray windows arm test-windows test-arm test-nvrtc-12 test-cards cross-check fuzz reference operator-table bench package wheel lint format clean
.NOTPARALLEL:

all: configure
	cmake --build $(BUILD)

# All but the tests.
product: configure
	cmake --build $(BUILD) --target tenon_cli tenon_python integrations

configure:
	@scripts/setup.sh build
	@cmake --preset release --log-level=WARNING -DPython_EXECUTABLE="$$(realpath -s $(VENV))/bin/python"

demo: product
	@scripts/setup.sh demo
	$(RUN_PYTHON) examples/demo.py $(ARGS)

test: all $(NODE_TESTS)
	@scripts/setup.sh test
	GTEST_BRIEF=1 ctest --test-dir $(BUILD) --parallel 2 --verbose --no-tests=error | $(FOLD_SKIPS)
	$(VENV)/bin/pytest --numprocesses=auto --maxprocesses=8 $(ARGS)
	$(if $(ARGS),,$(MAKE) test-ray)

# Where namespaces are not allowed, the tests that would start Ray skip themselves.
test-ray: product
	@scripts/setup.sh test
	$$(scripts/isolated.sh true && echo scripts/isolated.sh) $(VENV)/bin/pytest tests/ray $(ARGS)

windows arm:
	@scripts/setup.sh build
	@scripts/setup.sh $@
	@scripts/cross_dependencies.sh $@
	@cmake --preset $@ --log-level=WARNING -DPython_EXECUTABLE="$$(realpath -s $(VENV))/bin/python"
	cmake --build --preset $@
	cpack --config build/$@/CPackConfig.cmake
	$(if $(filter windows,$@),$(VENV)/bin/python scripts/windows_wheel.py build/windows dist)

test-windows test-arm: test-%: %
	GTEST_BRIEF=1 ctest --test-dir build/$* --parallel 2 --verbose --no-tests=error | $(FOLD_SKIPS)
	$(VENV)/bin/pytest tests/platforms -k $* $(ARGS)

# NVRTC 13 knows no card before Turing.
test-nvrtc-12: all
	$(VENV)/bin/pip install --quiet --no-deps --upgrade --target build/nvrtc-12 --group nvrtc-cu12
	$(WITH_NVRTC_12) TENON_TEST_CARDS="sm_61 sm_70 sm_72" $(BUILD)/bin/cuda_tests --gtest_filter='CudaCompile.*'

test-cards: test-nvrtc-12
	@scripts/setup.sh cards
	TENON_TEST_CARDS="sm_75 sm_80 sm_86 sm_87 sm_89 sm_90 sm_100 sm_120" $(BUILD)/bin/cuda_tests --gtest_filter='CudaCompile.*'
	$(VENV)/bin/pytest tests/platforms/test_cards.py -k tensor_cores $(ARGS)
	$(WITH_NVRTC_12) $(VENV)/bin/pytest tests/platforms/test_cards.py -k older $(ARGS)

cross-check:
	@scripts/setup.sh cross-check
	@scripts/cross_check.sh

FUZZERS ?= onnx fold engine npy options
FUZZ_SECONDS ?= 600

fuzz: build/fuzz/corpus
	@scripts/setup.sh fuzz
	@cmake --preset fuzz --log-level=WARNING -DPython_EXECUTABLE="$$(realpath -s $(VENV))/bin/python"
	cmake --build --preset fuzz
	set -e; for name in $(FUZZERS); do \
	  build/fuzz/bin/$${name}_fuzzer -max_total_time=$(FUZZ_SECONDS) -max_len=65536 -timeout=20 \
	    -artifact_prefix=build/fuzz/$$name- $(ARGS) $</$$name; \
	done

build/fuzz/corpus: fuzz/seeds.py | product $(NODE_TESTS)
	$(RUN_PYTHON) $< $(NODE_TESTS) $@

reference: product
	@scripts/setup.sh test
	$(RUN_PYTHON) scripts/interface.py $(BUILD)/bin/tenon

operator-table: product $(NODE_TESTS)
	$(RUN_PYTHON) conformance/node_tests.py $(NODE_TESTS) --quiet --table docs/operator-table.md $(ARGS)

# The onnx that the build uses no longer carries the tests' data.
$(NODE_TESTS): | configure
	$(VENV)/bin/pip install --quiet --no-deps --no-compile --target build/onnx-1.21 onnx==1.21.0

bench: product
	@scripts/setup.sh bench
	$(RUN_PYTHON) bench/compare.py $(ARGS)

package: product
	cpack --config $(BUILD)/CPackConfig.cmake

wheel:
	@scripts/setup.sh build
	@scripts/setup.sh wheel
	$(VENV)/bin/pip wheel --no-deps --no-build-isolation --wheel-dir dist .

# clang-tidy reads headers that the build generates.
lint: all
	@scripts/setup.sh lint
	@scripts/lint.sh $(ARGS)

format:
	@scripts/setup.sh lint
	git ls-files -z --cached --others --exclude-standard '*.h' '*.c' '*.cpp' '*.cuh' | xargs -0 clang-format-14 -i
	$(VENV)/bin/ruff format

clean:
	rm -rf build dist
