PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo ui test test-all test-fast test-slow test-browser test-kills test-models test-ray test-s3 lint bench

demo: $(VENV)/.installed
	$(BIN)/datafactory demo

ui: demo
	$(BIN)/datafactory ui -c demo

test: $(VENV)/.installed-dev
	$(BIN)/pytest -n auto --maxprocesses 4 --dist worksteal

# Every suite, with the costly cases that are otherwise left out. It needs what test-ray and test-s3 need.
test-all:
	DATAFACTORY_EXHAUSTIVE=1 DATAFACTORY_EDIT_RUNS=10 $(MAKE) test test-slow test-s3 test-ray test-browser test-models

# The engine, the catalog and storage, with no builds.
test-fast: $(VENV)/.installed-dev
	$(BIN)/pytest -n auto --maxprocesses 4 --dist worksteal tests/engine tests/catalog tests/storage

# Whole processes: kills, faults, distributed training, and long runs of edits.
test-slow: $(VENV)/.installed-dev
	$(BIN)/pytest -m slow

test-browser: $(VENV)/.installed-dev
	$(BIN)/pytest -m browser tests/browser

test-kills: $(VENV)/.installed-dev
	DATAFACTORY_EXHAUSTIVE=1 DATAFACTORY_KILLS=50 $(BIN)/pytest -m slow tests/faults/test_kills.py

# Downloads openai/whisper-tiny and facebook/dinov2-small, and needs espeak-ng.
test-models: $(VENV)/.installed-dev $(VENV)/.installed-speech $(VENV)/.installed-visual
	$(BIN)/pytest -m models tests/extraction

# WRAP is a command that runs its arguments where loopback is the only network. See docs/scaling.md.
test-ray: $(VENV)/.installed-dev $(VENV)/.installed-ray
	$(WRAP) $(BIN)/pytest -m ray tests/cluster

# The same, and SeaweedFS's `weed` must be on PATH. See docs/object-storage.md.
test-s3: $(VENV)/.installed-dev
	$(WRAP) $(BIN)/pytest -m s3 tests/s3

# About an hour and a half, on a quiet machine. DATAFACTORY_CORPUS and WRAP are explained in docs/benchmarks.md.
bench: $(VENV)/.installed-bench
	for name in video_signals video_reader video_scale video_mp4 clip_loader loader_columns images_read images_photos images_scale \
		images_million catalog_scale tables boxes_coco archives sequences duplicates fixed_camera commands release; do \
		$(BIN)/python -m benchmarks.$$name || exit; done
	$(BIN)/python -m benchmarks.images_scale --repeats
	$(BIN)/python -m benchmarks.video_build --cases all
	$(BIN)/python -m benchmarks.extraction --long
	$(if $(WRAP),$(WRAP) $(BIN)/python -m benchmarks.cluster && $(WRAP) $(BIN)/python -m benchmarks.cluster_driver)

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/.installed-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable ".[$*]"
	touch $@ $(VENV)/.installed
