PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --constraint constraints.txt
# uv installs the many libraries of the tests several times as fast.
UV := $(BIN)/uv pip install --quiet
INSTALL := $(UV) --python .venv --constraint constraints.txt
# Otherwise each process that a test starts would compile its libraries again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: site hotel clinic acs test test-all test-oldest lint bench

site: .venv/.runtime
	$(BIN)/dpreport build data/adult.toml --out site

hotel: .venv/.runtime data/hotel.csv
	$(BIN)/dpreport build data/hotel.toml --out site

clinic: .venv/.runtime data/clinic-visits.csv
	$(BIN)/dpreport build data/clinic.toml --out site

acs: .venv/.runtime data/acs-national2019.csv.gz
	$(BIN)/dpreport build data/acs.toml --out site

# The everyday tests. `make test SELECT=` runs the slow ones too.
SELECT ?= not slow
WORKERS := --numprocesses auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder
# Each core has a worker already, and more threads would only spin.
test test-oldest: export OPENBLAS_NUM_THREADS := 1
test test-oldest: export OMP_NUM_THREADS := 1
test: .venv/.test
	$(BIN)/pytest $(WORKERS) -m "$(SELECT)"

test-all: .venv/.spark
	$(MAKE) test SELECT=

# The tests that lean most on the libraries, with the oldest of each that pyproject.toml allows.
OLDEST_TESTS ?= $(addprefix tests/, \
	data/test_codebooks.py data/test_columns.py data/test_selection.py \
	data/test_files.py::test_every_format_reads_the_same \
	release/test_neighbours.py release/test_export.py release/test_samples.py \
	statistics/test_export.py synthetic/test_rows.py audit/test_matching.py \
	test_cli.py::test_init_writes_a_config_that_builds \
	test_cli.py::test_nothing_is_printed_as_the_process_ends)
test-oldest: .venv-oldest/.ready
	.venv-oldest/bin/pytest $(WORKERS) --quiet -k "not slow or one_more_row" $(OLDEST_TESTS)

lint: .venv/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

BENCHMARKS ?= adult hotel explorer studies export scale audit synthetic statistics statistics_coverage people reader
bench: .venv/.test .venv-profiling/.ready .venv-anonymeter/.ready data/hotel.csv \
		.venv-opendp/.ready .venv-tumult/.ready .venv-pipelinedp/.ready .venv-imblearn/.ready
	for name in $(BENCHMARKS); do $(BIN)/python -m benchmarks.$$name || exit; done

data/hotel.csv: data/make_hotel.py | .venv/.runtime
	$(BIN)/python $<

data/clinic-visits.csv: data/make_clinic.py | .venv/.runtime
	$(BIN)/python $<

data/acs-national2019.csv.gz:
	$(if $(DPREPORT_REFERENCE_DATA),,$(error $@ is not shipped: see data/README.md))
	cp "$(DPREPORT_REFERENCE_DATA)/$(@F)" $@

.venv/.runtime: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(PIP) --editable .
	touch $@

# pycanon pins older versions of libraries that dpreport needs, and works with the newer ones.
.venv/.test: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(PIP) uv
	$(INSTALL) --editable '.[test]'
	$(INSTALL) --no-deps pycanon
	touch .venv/.runtime $@

.venv/.lint .venv/.spark: .venv/.%: .venv/.test
	$(INSTALL) --editable '.[$*]'
	touch $@

.venv-oldest/.ready: .venv/.test
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python .venv-oldest
	$(UV) --python .venv-oldest --resolution lowest-direct --editable '.[survey]'
	$(UV) --python .venv-oldest --constraint constraints.txt \
		axe-playwright-python hypothesis openpyxl pytest pytest-xdist
	touch $@

# This peer cannot share an environment with pandas 3.
.venv-profiling/.ready:
	$(PYTHON) -m venv .venv-profiling
	.venv-profiling/bin/python -m pip install --quiet fg-data-profiling==4.20.0
	touch $@

# These pin their own versions of libraries.
.venv-opendp/.ready: PEER := 'opendp[polars]==0.16.0'
.venv-tumult/.ready: PEER := tmlt.analytics==0.21.0 psutil
.venv-pipelinedp/.ready: PEER := pipeline-dp==0.3.1 pandas
.venv-imblearn/.ready: PEER := imbalanced-learn==0.14.2 pandas
.venv-opendp/.ready .venv-tumult/.ready .venv-pipelinedp/.ready .venv-imblearn/.ready:
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet $(PEER)
	touch $@

# This one brings JAX. `make bench` reads its stored results.
.venv-mbi/.ready:
	$(PYTHON) -m venv .venv-mbi
	.venv-mbi/bin/python -m pip install --quiet mbi==2.0.0 matplotlib pandas
	touch $@

# This one cannot share an environment with NumPy 2.
.venv-anonymeter/.ready:
	$(PYTHON) -m venv .venv-anonymeter
	.venv-anonymeter/bin/python -m pip install --quiet anonymeter==1.1.0
	touch $@
