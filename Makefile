# make run    start a cluster on ./data and open hsh, or read HQL from a pipe; the cluster stops with it
# make test   run all but the long tests; PYTEST_FLAGS chooses others, and how
# make test-long  run the long tests; for both, NO_SKIPS=1 fails a run that lacks an outside program
# make chaos  as root, check a cluster under faults for CHAOS_SECONDS; CHAOS_SEED repeats them, CHAOS_FLAGS chooses
# make fuzz   fuzz the parsers for FUZZ_SECONDS, with the kernels under sanitizers; FUZZ_SEED repeats a run
# make bench  measure Hypercell beside HBase and Cassandra, and rewrite docs/performance.md; BENCH_FLAGS chooses parts
# make imagehost  start the example web application, with a cluster of its own
# make chat   start the example chat, likewise
# make lint   check style, types and imports
# Each first sets up .venv, with the versions in constraints.txt.

PYTHON ?= python3
# Many tests wait for processes, so there are more workers than cores.
WORKERS ?= 4
PYTEST_FLAGS ?= -n $(WORKERS) -m "not long"
CHAOS_SECONDS ?= 300
FUZZ_SECONDS ?= 60

BIN := .venv/bin
PYTEST := $(BIN)/python -m pytest $(if $(NO_SKIPS),-p tests.support.no_skips)
PIP_INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt
KERNEL_SOURCES := $(shell find hypercell */hypercell_* -name '*.pyx' -o -name '*.pxd')
# Set-up leaves standard input and output to hsh.
ASIDE := </dev/null >&2

# Install the list of requirements that pyproject.toml has under the given keys.
install_listed = $(BIN)/python -c 'import tomllib; print(*tomllib.load(open("pyproject.toml", "rb"))$(1), sep="\n")' \
	>$@.txt && $(PIP_INSTALL) --requirement $@.txt $(ASIDE)

.PHONY: chat imagehost run test test-long chaos fuzz bench lint setup
.SILENT:
.NOTPARALLEL:

run: setup
	exec $(BIN)/python scripts/run.py data

imagehost: setup .venv/extra-imagehost
	exec $(BIN)/python -m examples.imagehost

chat: setup .venv/extra-chat
	exec $(BIN)/python -m examples.chat

test: setup .venv/extra-test
	$(PYTEST) $(PYTEST_FLAGS)

test-long: setup .venv/extra-test
	$(PYTEST) -n $(WORKERS) -m long

chaos: setup .venv/extra-test
	exec $(BIN)/python -m tests.chaos --seconds $(CHAOS_SECONDS) $(if $(CHAOS_SEED),--seed $(CHAOS_SEED)) $(CHAOS_FLAGS)

fuzz: setup .venv/extra-test
	exec $(BIN)/python -m tests.fuzz --seconds $(FUZZ_SECONDS) $(if $(FUZZ_SEED),--seed $(FUZZ_SEED))

bench: setup .venv/extra-bench
	.ci/install-bench
	exec $(BIN)/python -m benchmarks.suite $(BENCH_FLAGS)

lint: setup .venv/extra-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	PATH="$(CURDIR)/$(BIN):$$PATH" cython-lint $(KERNEL_SOURCES)
	$(BIN)/mypy --strict
	$(BIN)/python scripts/lint_imports.py

setup: .venv/kernels

.venv/installed: pyproject.toml constraints.txt
	command -v $(PYTHON) >/dev/null || { \
		echo "Hypercell needs Python 3.11 or later, but '$(PYTHON)' was not found." >&2; \
		echo "    Debian, Ubuntu: sudo apt-get install python3 python3-dev python3-venv" >&2; exit 1; }
	$(PYTHON) scripts/check_prerequisites.py --venv $(ASIDE)
	echo "Setting up .venv and compiling the kernels. This takes a minute or two, once." >&2
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv $(ASIDE)
	$(call install_listed,["build-system"]["requires"])
	$(PIP_INSTALL) --no-build-isolation --editable . $(ASIDE)
	touch $@ .venv/kernels

# Make may have found the stamp missing before the install above built the kernels, so the recipe looks again.
.venv/kernels: $(KERNEL_SOURCES) setup.py | .venv/installed
	if [ -n "$$(find $^ -newer $@ 2>&1)" ]; then \
		echo "Compiling the kernels that changed." >&2; \
		$(BIN)/python setup.py --quiet build_ext --inplace $(ASIDE); \
	fi
	touch $@

.venv/extra-%: .venv/installed
	$(call install_listed,["project"]["optional-dependencies"]["$*"])
	touch $@
