PYTHON ?= python3
BIN := .venv/bin
SOURCES := $(shell find app core devices models stream training -type f ! -path '*/__pycache__/*')
TASKS := noneeg-cognitive hongn-wrist stress-predict-wrist
BENCHMARKS := agreement speed phi_fidelity descriptors beats pulse activity readers commands live biofeedback inlets limits \
	motion evoked arousal dropouts response_rate response_detection summary \
	invariance aivae calibration bounds fitting stress robustness signal_quality
PARSERS := csv e4 e4-zip opensignals emotibit emotibit-parsed imotions acqknowledge polar-logger \
	intervals brainvision workbook recording recording-block bids pickles manifest roster polar
MANIFESTS ?= $(TASKS:%=build/manifests/%.csv)

# Strict mode lets mypy follow the directories' mapping. It links file by file, so the name of the stamp
# changes whenever a file is added or removed.
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --config-settings editable_mode=strict -e
STAMP := build/installed-$(firstword $(shell echo $(sort $(SOURCES)) | cksum))

.PHONY: demo test lint bench soak browser fuzz install-check dependency-check model

demo: $(STAMP)
	$(BIN)/eccrine demo

test: $(STAMP)-dev
	$(BIN)/pytest --numprocesses 2 --dist worksteal

lint: $(STAMP)-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy -p eccrine
	$(BIN)/lint-imports --no-cache

bench: $(STAMP)-dev
	for name in $(BENCHMARKS); do $(BIN)/python -m benchmarks.$$name || exit; done

soak: $(STAMP)-dev
	$(BIN)/python -m benchmarks.soak

browser: $(STAMP)-dev
	$(BIN)/pytest tests/browser
	$(BIN)/python -m benchmarks.browser

fuzz: $(STAMP)-dev
	$(BIN)/python -m pip install --quiet atheris
	for parser in $(PARSERS); do $(BIN)/python -m benchmarks.fuzz $$parser 600 || exit; done

install-check: $(STAMP)-dev
	PYTHON=$(PYTHON) benchmarks/install_check.sh

dependency-check: $(STAMP)-dev
	$(BIN)/python benchmarks/dependencies.py

model: $(STAMP)-dev
	$(BIN)/python -m benchmarks.wrist_manifests build/manifests
	$(BIN)/eccrine train phgp $(MANIFESTS) --labels rest,stress \
		--card models/shipped/stress.toml --out models/shipped/stress.npz
	$(BIN)/eccrine train aivae "$(ECCRINE_DATA)/tasks/eegmat-arithmetic.csv" \
		--electrodes F7,F3,T7,P7,O1,O2,P8,T8,F4,F8 \
		--card models/shipped/workload.toml --out models/shipped/workload.npz

.venv/pyvenv.cfg:
	$(PYTHON) -m venv .venv

$(STAMP): pyproject.toml .venv/pyvenv.cfg
	$(INSTALL) .
	touch $@

$(STAMP)-dev: pyproject.toml .venv/pyvenv.cfg
	$(INSTALL) '.[dev]'
	touch $(STAMP) $@
