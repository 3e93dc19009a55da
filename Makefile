# The developer's entry points; docs/development.md describes them. Each sets up what it needs under build/, from
# a C compiler, make and Python alone. The build itself is CMake's.
PYTHON ?= python3
VENV ?= build/venv
BUILD := build/release
ENGINE ?= simulator

export PATH := $(abspath $(VENV))/bin:$(PATH)
CMAKE := MAKEFLAGS= $(VENV)/bin/cmake

# $(call needs,test lint): prerequisites that install requirements/test.txt and requirements/lint.txt. A target
# lists them first, so that a Python which cannot have them is refused before anything is built.
needs = $(patsubst %,$(VENV)/%.installed,$(1))
# $(call python,FOLDER): Python, with the build in FOLDER first on its paths.
python = env ONEMIL_BUILD="$(abspath $(1))" ONEMIL_TEST_ENGINE=$(ENGINE) PATH="$(abspath $(1)):$$PATH" \
	PYTHONPATH="$(abspath $(1))/python:$(CURDIR)/tools" $(VENV)/bin/python
# $(call configure,FOLDER,OPTIONS): configures a CMake build.
configure = $(CMAKE) -S . -B $(1) -G Ninja --log-level=WARNING -DPython_EXECUTABLE="$(abspath $(VENV))/bin/python" \
	-DONEMIL_PINNED=ON -DONEMIL_TESTS=ON $(CMAKE_OPTIONS) $(2)
PY = $(call python,$(BUILD))

# What `make check` runs, and the requirement files that those targets need. The files in make/ add to both.
CHECKS :=
CHECK_NEEDS := build

.PHONY: all configure demo check check-setup clean
.PRECIOUS: $(VENV)/%.installed
.DELETE_ON_ERROR:

all: configure
	$(CMAKE) --build $(BUILD) --target onemil_static onemil_python

configure: $(call needs,build)
	$(call configure,$(BUILD))

demo: $(call needs,demo) all
	$(PY) tools/demo.py

clean:
	rm -rf build dist

$(VENV)/pyvenv.cfg:
	@$(PYTHON) tools/check_python.py requirements/build.txt
	$(PYTHON) -m venv $(VENV)

$(VENV)/%.installed: $(wildcard requirements/*.txt) $(VENV)/pyvenv.cfg
	@$(VENV)/bin/python tools/check_python.py requirements/$*.txt $(VENV)
	$(VENV)/bin/python -m pip install --quiet --disable-pip-version-check -r requirements/$*.txt
	touch $@

include $(wildcard make/*.mk)

# Two pips must not write to one environment, so run this alone before `make -j check`.
check-setup: $(call needs,$(sort $(CHECK_NEEDS)))

check: $(CHECKS)
