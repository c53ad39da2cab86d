# Each target installs what it needs, through scripts/setup.sh. docs/building.md describes them.

export VENV ?= build/venv
BUILD := build/release
RUN_PYTHON := PYTHONPATH=$(BUILD)/python $(VENV)/bin/python

.PHONY: all product configure demo test bench package lint format clean
.NOTPARALLEL:

all: configure
	cmake --build $(BUILD)

# All but the tests.
product: configure
	cmake --build $(BUILD) --target tenon_cli tenon_python

configure:
	@scripts/setup.sh build
	@cmake --preset release --log-level=WARNING -DPython_EXECUTABLE="$$(realpath -s $(VENV))/bin/python"

demo: product
	@scripts/setup.sh demo
	$(RUN_PYTHON) examples/demo.py $(ARGS)

test: all
	@scripts/setup.sh test
	GTEST_BRIEF=1 ctest --test-dir $(BUILD) --verbose --no-tests=error
	$(VENV)/bin/pytest --numprocesses=auto --maxprocesses=8 $(ARGS)

bench: product
	@scripts/setup.sh bench
	$(RUN_PYTHON) bench/compare.py $(ARGS)

package: product
	cpack --config $(BUILD)/CPackConfig.cmake

# clang-tidy reads headers that the build generates.
lint: all
	@scripts/setup.sh lint
	@scripts/lint.sh $(ARGS)

format:
	@scripts/setup.sh lint
	git ls-files -z --cached --others --exclude-standard '*.h' '*.cpp' '*.cuh' | xargs -0 clang-format-14 -i
	$(VENV)/bin/ruff format

clean:
	rm -rf build dist
