ENV := .venv
export PATH := $(CURDIR)/$(ENV)/bin:$(PATH)
# builtin finishes in minutes; ENGINE=r runs the original abcrf and abc.
ENGINE ?= builtin
# These try to lead the kernels astray, so they run with Numba's bounds checks.
GUARDS := tests/test_guards.py tests/test_parsers.py

.PHONY: demo test quick-tests slow-tests types guards setup

demo: setup
	@test -f demo/study.toml || $(ENV)/bin/python -m pymethis example demo > /dev/null
	$(ENV)/bin/python -m pymethis run demo/study.toml --out demo/results --engine $(ENGINE)

test: setup
	$(ENV)/bin/ruff check .
	$(ENV)/bin/ruff format --check .
	$(MAKE) --jobs 2 types guards quick-tests

# The tests' processes fill the cores, so BLAS's own threads would only spin.
quick-tests: $(ENV)/.installed
	OPENBLAS_NUM_THREADS=1 $(ENV)/bin/pytest --numprocesses auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder \
		-m "not slow" --durations 25 $(addprefix --ignore=,$(GUARDS))

slow-tests: setup
	OPENBLAS_NUM_THREADS=1 $(ENV)/bin/pytest --numprocesses auto --maxprocesses 4 -m slow

types: $(ENV)/.installed
	$(ENV)/bin/mypy

guards: $(ENV)/.installed
	NUMBA_BOUNDSCHECK=1 $(ENV)/bin/pytest $(GUARDS)

setup: $(ENV)/.installed
	@if test -x $(ENV)/bin/Rscript; then $(ENV)/bin/Rscript scripts/install_abc.R; fi

$(ENV)/.created: environment.yml .python-version
	sh scripts/create_environment.sh $(ENV)
	@touch $@

$(ENV)/.installed: $(ENV)/.created pyproject.toml setup.py $(wildcard cython/*)
	$(ENV)/bin/python -m pip install --quiet --editable ".[dev]"
	$(ENV)/bin/python -m compileall -q pymethis
	@touch $@
