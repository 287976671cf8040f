PYTHON ?= python3
BIN := .venv/bin
READY := .venv/ready

.PHONY: run test lint docs test-arm

$(READY): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@

run: $(READY)
	$(BIN)/nnrun infer models/waveform_lstm.tflite -i models/square_wave.npy

test: $(READY)
	$(BIN)/pytest --quiet --numprocesses auto

lint: $(READY)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(READY)
	$(BIN)/python -m tools.operator_table > docs/operators.md

.arm/python: tools/arm/make-sysroot.sh
	PYTHON=$(PYTHON) sh $< .arm

test-arm: .arm/python
	sh tools/arm/test.sh .arm/python
