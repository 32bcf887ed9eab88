# Each target sets up its own virtual environment, and needs only python3 and make.
PYTHON ?= python3

.PHONY: demo docs test test-bounds test-spark test-lowest lint bench clean
.PRECIOUS: .venv-%/ready

EXTRAS_demo = report
EXTRAS_docs = docs
EXTRAS_test = test
EXTRAS_spark = test,connect
EXTRAS_lint = lint
EXTRAS_bench = bench,spark

.venv-%/ready: pyproject.toml
	$(PYTHON) -m venv .venv-$*
	.venv-$*/bin/python -m pip install --quiet --editable ".[$(EXTRAS_$*)]"
	touch $@

SURVEY = --crosswalk data/trans.parquet --features age,sex,edu,exp,parttime,salary \
	--weight multiplier

demo: .venv-demo/ready
	@mkdir -p out
	.venv-demo/bin/c2c evaluate 'data/occup_201?.parquet' $(SURVEY) \
		--methods auto,lda,nb,knn,rf --folds 5 --report out/report.html > out/report.txt
	.venv-demo/bin/c2c recode data/occup_2008.parquet --train data/occup_2010.parquet $(SURVEY) \
		-o out/occup_2008_recoded.csv --quiet
	@.venv-demo/bin/python docs/demo.py
	@echo "The methods are compared in out/report.html. A recoded wave is out/occup_2008_recoded.csv."

docs: .venv-docs/ready
	.venv-docs/bin/sphinx-build -q -W -c docs -d out/doctrees . out/site
	cp out/site/README.html out/site/index.html
	@echo "The manual is out/site/index.html."

test: .venv-test/ready
	.venv-test/bin/pytest -q

# The kernels check no bounds, but here they do. That needs a cache of its own.
test-bounds: .venv-test/ready
	NUMBA_BOUNDSCHECK=1 NUMBA_CACHE_DIR=.venv-test/checked .venv-test/bin/pytest -q --ignore-glob='*file*'

# The newest Spark, through Spark Connect.
test-spark: .venv-spark/ready
	SPARK_CONNECT=1 .venv-spark/bin/pytest -q tests/spark/test_spark.py

# The tests and those of Spark, on the oldest versions that pyproject.toml allows.
test-lowest:
	$(PYTHON) -m venv --clear .venv-lowest
	.venv-lowest/bin/python tests/lowest_versions.py > .venv-lowest/pins.txt
	.venv-lowest/bin/python -m pip install --quiet --editable ".[test,spark]" -c .venv-lowest/pins.txt
	.venv-lowest/bin/pytest -q -W default
	.venv-lowest/bin/pytest -q tests/spark/test_spark.py

lint: .venv-lint/ready
	.venv-lint/bin/ruff check .
	.venv-lint/bin/ruff format --check .
	.venv-lint/bin/mypy
	.venv-lint/bin/python tests/check_types.py
	.venv-lint/bin/lint-imports

# BENCH names a module of benches/, with its arguments.
BENCH ?= survey
bench: .venv-bench/ready
	.venv-bench/bin/python -m benches.$(BENCH)

clean:
	rm -rf .venv-* out build dist
