PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
COMPILE := uv pip compile --quiet pyproject.toml --universal --python-version 3.11 --generate-hashes --no-header --no-annotate

.PHONY: demo test lint bench error-rates image image-test package-test schema lock pango

demo: pango $(INSTALLED)
	$(BIN)/validator demo --out out/demo

test: pango $(INSTALLED)
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -n auto --maxprocesses 4 --dist loadfile

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(INSTALLED)
	$(BIN)/python -m benchmarks.tile_supply
	$(BIN)/python -m benchmarks.extraction
	$(BIN)/python -m benchmarks.whole_command
	$(BIN)/python -m benchmarks.full_size
	$(BIN)/python -m benchmarks.head_training
	$(BIN)/python -m benchmarks.durations
	$(BIN)/python -m benchmarks.gpu
	$(BIN)/python -m benchmarks.statistics_cost
	$(BIN)/python -m benchmarks.status tests/releases/1.1.0/out

SCORES ?= ../shared/data/real-scores/breast.csv
error-rates: $(INSTALLED)
	$(BIN)/python -m benchmarks.error_rates --scores $(SCORES)
	$(BIN)/python -m benchmarks.bound_errors
	$(BIN)/python -m benchmarks.control_charts
	$(BIN)/python -m benchmarks.control_routine --scores $(SCORES)
	$(BIN)/python -m benchmarks.short_verification --scores $(SCORES)

image:
	containers/build.sh

image-test: $(INSTALLED)
	containers/test.sh

package-test: pango $(INSTALLED)
	containers/test_packages.sh

schema: $(INSTALLED)
	$(BIN)/python -c 'from validator.results.validation import schema_text; print(schema_text())' > docs/results.schema.json

# Needs uv. Versions stay as they are unless pyproject.toml rules them out.
lock:
	$(COMPILE) --all-extras -o requirements-dev.lock
	$(COMPILE) --extra cluster -c requirements-dev.lock -o requirements.lock

pango:
	@$(PYTHON) -c 'import ctypes.util as c, sys; sys.exit(not c.find_library("pangoft2-1.0"))' || { \
	  echo "Pango, which lays out the PDF, is missing. Install it with:"; \
	  echo "  sudo apt-get install libpango-1.0-0 libpangoft2-1.0-0 libharfbuzz-subset0 fonts-dejavu-core"; exit 2; }

$(INSTALLED): requirements-dev.lock pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --require-hashes --no-deps -r requirements-dev.lock
	$(BIN)/pip install --quiet --no-deps --no-build-isolation -e .
	touch $@
