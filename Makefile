PYTHON ?= python3
BIN := .venv/bin
READY := .venv/ready

.PHONY: run test test-long test-gpu check-races check-safety lint docs check-targets test-arm test-export test-quantiser bench-export bench-convert bench-datasets bench-scaling bench bench-operators bench-gpu bench-arm test-random fuzz release

$(READY): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@

run: $(READY)
	$(BIN)/nnrun infer models/waveform_lstm.tflite -i models/square_wave.npy

test: $(READY)
	$(BIN)/pytest --quiet --numprocesses auto -m 'not long'

test-long: $(READY)
	$(BIN)/pytest --quiet --numprocesses auto --maxschedchunk 1 -m long

# The operators' tests and more on the OpenCL device. POCL_MAX_WORK_GROUP_SIZE=64 imitates a small one.
GPU_TESTS ?= tests/opencl tests/families tests/ops tests/loops
test-gpu: $(READY)
	$(BIN)/nnrun validate models/lstm_cell.tflite --backend opencl
	NNRUN_TEST_BACKEND=opencl $(BIN)/pytest --quiet --numprocesses auto $(GPU_TESTS)

# Oclgrind simulates a GPU, and reports races and stray accesses.
check-races: $(READY)
	rm -f .races
	NNRUN_TEST_BACKEND=opencl oclgrind --data-races --log .races \
		$(BIN)/pytest --quiet tests/opencl/test_kernels.py -k 'not (large or many or launched or wider)'
	! grep . .races

# Kernels that check their bounds are compiled apart from the others, which is too slow for `make test`.
check-safety: $(READY)
	$(BIN)/python -m tools.fuzz 500
	$(BIN)/python -m tools.differential 40
	NNRUN_CHECK_BOUNDS=1 $(BIN)/pytest --quiet --numprocesses auto tests/ops/test_random_shapes.py

lint: $(READY)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(READY)
	$(BIN)/python -m tools.operator_table > docs/operators.md

check-targets: $(READY)
	$(BIN)/python -m tools.check_targets

.arm/python: tools/arm/make-sysroot.sh
	PYTHON=$(PYTHON) sh $< .arm

test-arm: .arm/python
	sh tools/arm/test.sh .arm/python

# These two need the cross-compilers and emulators that tools/boards.py names. The tests need valgrind too.
test-export: $(READY)
	NNRUN_TEST_BOARDS=1 $(BIN)/pytest --quiet --numprocesses auto tests/export/test_boards.py

bench-export: $(READY)
	$(BIN)/python -m tools.benchmark.exported $(MODELS)
	$(BIN)/python -m tools.benchmark.microcontroller

.venv/bench-ready: $(READY)
	$(BIN)/pip install --quiet --editable '.[bench]'
	touch $@

# The quantiser asks for another LiteRT than the tests do, so it is installed apart.
test-quantiser: $(READY)
	test -d .quantiser || $(BIN)/pip install --quiet --no-deps --target .quantiser \
		ai-edge-quantizer==0.10.0 absl-py immutabledict litert-lm-builder scipy tomli
	NNRUN_TEST_QUANTISER=1 PYTHONPATH=$(CURDIR)/.quantiser $(BIN)/pytest --quiet tests/test_docs.py -k keras-to-int8

bench-convert: $(READY)
	$(BIN)/python -m tools.benchmark.converted

bench-scaling: $(READY)
	$(BIN)/python -m tools.benchmark.scaling
	$(BIN)/python -m tools.benchmark.refusals

bench-datasets: $(READY)
	$(BIN)/python -m tools.benchmark.datasets $(MODELS)

# Add your own with MODELS='a.tflite b.tflite'.
bench: .venv/bench-ready
	$(BIN)/python -m tools.benchmark.times $(MODELS)
	$(BIN)/python -m tools.benchmark.waiting

# Time a part with CASES='softmax conv*int8', and add KEEP=folder to save the models.
bench-operators: $(READY)
	$(BIN)/python -m tools.benchmark.operators $(CASES:%='%') $(KEEP:%=--keep %)

# cuDNN needs an NVIDIA card, and LiteRT's GPU path needs the Vulkan loader.
bench-gpu: $(READY)
	$(BIN)/pip install --quiet torch
	$(BIN)/python -m tools.benchmark.gpu $(MODELS)

.arm/icount.so: tools/arm/icount.c .arm/python
	$(CC) -O2 -shared -fPIC $< -o $@

.arm/llvm/bin/llvm-mca: .arm/python
	micromamba create --quiet --yes --prefix $(CURDIR)/.arm/llvm --channel conda-forge llvm-tools=22
	touch $@

bench-arm: $(READY) .arm/icount.so .arm/llvm/bin/llvm-mca
	$(BIN)/python -m tools.benchmark.arm $(MODELS)

# These two need the OpenCL driver, and the fuzzer needs the tools that tools/boards.py names.
GRAPHS ?= 5000
test-random: $(READY)
	$(BIN)/python -m tools.differential $(GRAPHS)

MUTANTS ?= 20000
fuzz: $(READY)
	$(BIN)/python -m tools.fuzz $(MUTANTS)
	$(BIN)/pip install --quiet atheris
	$(BIN)/python -m tools.fuzz.guided -max_total_time=300

release: $(READY)
	PYTHON=$(PYTHON) sh tools/release.sh
