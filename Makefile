PYTHON ?= python3
BIN := .venv/bin

.PHONY: venv report test extras lint bench simulate sample schema lock

report: venv ## Write an example report to output/example
	$(BIN)/reporter run examples/loan_book.toml --out output/example --overwrite

test: venv
	$(BIN)/pytest -n auto --dist loadgroup

extras: venv ## Add the large optional libraries, whose tests skip without them
	$(BIN)/python -m pip install --quiet -c requirements.lock -e '.[all]'

lint: venv
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: extras ## Time the command beside its baselines, and then every feature
	$(BIN)/python -m benchmarks
	$(BIN)/python -m benchmarks.validation.speed

simulate: venv ## Measure the coverage of the intervals, and how often page 1 is right
	$(BIN)/python -m benchmarks.coverage
	$(BIN)/python -m benchmarks.scenarios
	$(BIN)/python -m benchmarks.tuning
	$(BIN)/python -m benchmarks.importance
	set -e; for name in rating inputs slices expected daily policy caps fairness; do \
		$(BIN)/python -m benchmarks.validation.$$name; done

sample: venv ## Remake the sample PDF and the README's picture
	$(BIN)/reporter run examples/loan_book.toml --date 2027-01-02 --out output/sample --overwrite
	cp output/sample/report.pdf examples/sample-report.pdf
	pdftoppm -png -r 75 -singlefile -y 35 -H 456 examples/sample-report.pdf docs/page-1

schema: venv
	$(BIN)/python -c "import json; from reporter.results import Results; \
		print(json.dumps(Results.model_json_schema(), indent=1))" > docs/results.schema.json

lock:
	$(BIN)/uv pip compile pyproject.toml --extra dev --universal --python-version 3.11 \
		--no-header --no-annotate --quiet -o requirements.lock

# A PYTHON that the user names also replaces a working .venv of another version.
venv:
	@$(PYTHON) scripts/install.py --dev $(if $(filter file,$(origin PYTHON)),,--match-version)
