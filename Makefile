# `make` builds build/sparkd. The other targets are described in docs/internals/development.md.

# Each compiler takes up to 1.5 GB, and a Spark that is serving has little to spare.
JOBS ?= $(shell awk -v cores="$$(nproc)" '/^MemAvailable/ {n = int($$2 / 1500000); print (n < 1 ? 1 : n < cores ? n : cores)}' /proc/meminfo)
WERROR ?= OFF
PYTHON := /usr/bin/python3
BENCHMARKS ?= start launchers launch plan idle_agent transfer download recovery guard gateway routing optimize scale console soak

.PHONY: all configure unit-tests check test test-vm test-gpu lint format package release bench demo demo-stop monitoring monitoring-stop clean

all: configure
	cmake --build build --parallel $(JOBS)

configure:
	@scripts/install-packages build
	@grep -qs '^SPARKD_WERROR:BOOL=$(WERROR)$$' build/CMakeCache.txt && test -f build/build.ninja || \
	  cmake -G Ninja -B build -DSPARKD_WERROR=$(WERROR)

unit-tests: all
	cmake --build build --parallel $(JOBS) --target unit_tests

check: unit-tests
	ctest --test-dir build --output-on-failure --no-tests=error --parallel $(JOBS)

test: check
	@scripts/install-packages package test
	scripts/test $(PYTEST_FLAGS)

test-vm: all
	@scripts/install-packages package test vm
	$(PYTHON) -m pytest tests/vm -p no:cacheprovider --verbose $(if $(SCENARIO),-k '$(SCENARIO)') $(PYTEST_FLAGS)

# The ranks use the first python3 on the PATH, which must have PyTorch.
test-gpu: all
	@scripts/install-packages test
	$(PYTHON) -m pytest tests/gpu -p no:cacheprovider --verbose $(PYTEST_FLAGS)

lint: unit-tests
	scripts/lint

format:
	scripts/lint --fix

package: all
	@scripts/install-packages package
	rm -f build/sparkd_*.deb
	scripts/package

release: package
	scripts/release build/release build/sparkd_*.deb

bench: all
	for name in $(BENCHMARKS); do PYTHONPATH=. $(PYTHON) bench/$$name.py || exit; done

demo: all
	$(PYTHON) -m lab.demo up

demo-stop:
	$(PYTHON) -m lab.demo down

monitoring: all
	deploy/monitoring/stack up

monitoring-stop:
	deploy/monitoring/stack down

clean:
	rm -rf build
