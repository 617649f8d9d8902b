PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
READY := $(VENV)/.ready
MODELS ?= build/models
GPU_PYTHON ?= $(BIN)/python

.PHONY: demo test lint lit pytest test-op generate check-install check-onnx check-faults check-aarch64 check-iree check-gpu gpu-bundle benchmark clean

demo: $(READY)
	$(BIN)/ge-opt examples/relu_concat.mlir --move-relu-before-concat
	$(BIN)/python -m tools.models.make $(MODELS) rand_shufflenet
	$(BIN)/ge-opt $(MODELS)/rand_shufflenet.onnx --move-relu-before-concat --mlir-pass-statistics --quiet -o /dev/null
	$(BIN)/ge-compile $(MODELS)/rand_shufflenet.onnx -o build/shufflenet.gem --dump-dir build/shufflenet
	$(BIN)/ge-run build/shufflenet.gem --verify --benchmark

test: lint lit pytest

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

lit: $(READY)
	$(BIN)/lit -sv test/lit dialects/ge/examples

pytest: $(READY)
	$(BIN)/pytest -q -n auto --maxprocesses 4

# The tests of the ops whose names hold $(OP), and those that notice a stale page or list.
test-op: $(READY)
	$(BIN)/lit -sv $$(grep -l '@$(OP)' dialects/ge/examples/*.mlir)
	$(BIN)/pytest -q test/unit/dialects/test_every_op.py test/e2e/test_support_table.py \
		test/e2e/test_embedding.py -k '$(OP) or reference_page or every_family or public_surface'

# Rewrites the checked-in files that follow from the ops.
generate: $(READY)
	$(BIN)/python -m tools.generate.public_ops
	$(BIN)/python -m tools.generate.op_reference
	$(BIN)/python -m tools.generate.support_table

check-install:
	$(PYTHON) -m tools.checks.install

check-onnx: $(READY)
	$(BIN)/python -m tools.checks.onnx_node_tests
	$(BIN)/python -m tools.checks.onnx_node_tests --compile

# Whether ge-test finds the faults that are planted in realistic passes. It takes half an hour.
check-faults: $(READY)
	$(BIN)/python -m tools.checks.planted_faults

# The kernels' tests and two networks as NEON code. It needs qemu-user and gcc-aarch64-linux-gnu.
check-aarch64: $(READY)
	$(BIN)/pytest -q -n auto --maxprocesses 4 --aarch64 test/e2e/test_kernels.py \
		test/e2e/test_quantized_ops.py test/e2e/test_rare_ops.py \
		'test/e2e/test_compiled_models.py::test_network_is_native_and_right[shufflenet]' \
		'test/e2e/test_compiled_models.py::test_network_is_native_and_right[squeezenet]'

# Models' linalg, compiled by IREE. That takes 600 MB, so it gets an environment of its own.
check-iree: $(READY)
	$(PYTHON) -m venv build/iree
	build/iree/bin/pip install -q iree-base-compiler==3.14.0 iree-base-runtime==3.14.0
	$(BIN)/pip install -q -e '.[benchmark]'
	$(BIN)/python -m tools.models.make $(MODELS)
	$(BIN)/python -m tools.checks.iree build/iree/bin $(MODELS)

# The tests' own torch may be built for the CPU alone; GPU_PYTHON names a Python with another.
check-gpu: $(READY)
	$(BIN)/python -m tools.checks.gpu --python $(GPU_PYTHON) $(GPU_OPTIONS)

gpu-bundle: $(READY)
	$(BIN)/python -m tools.checks.gpu --bundle build/gpu-bundle.zip $(GPU_OPTIONS)

benchmark: $(READY)
	$(BIN)/pip install -q -e '.[benchmark]'
	$(BIN)/python -m tools.models.make $(MODELS)
	$(BIN)/python -m tools.benchmarks.runtime $(MODELS)
	$(BIN)/python -m tools.benchmarks.dynamic $(MODELS)
	$(BIN)/pip install -q --no-deps openvino
	$(BIN)/python -m tools.models.make_quantized $(MODELS)
	$(BIN)/python -m tools.benchmarks.quantized $(MODELS)
	$(BIN)/pip install -q --no-deps onnxruntime-genai
	$(BIN)/python -m tools.models.make_decoders $(MODELS)
	$(BIN)/python -m tools.benchmarks.decoding $(MODELS)
	$(BIN)/python -m tools.benchmarks.pytorch
	$(BIN)/python -m tools.models.make_served $(MODELS)
	$(BIN)/python -m tools.benchmarks.served $(MODELS)
	$(BIN)/python -m tools.benchmarks.optimized_files $(MODELS)

$(READY): pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install -q --no-compile -e '.[test]'
	touch $@

clean:
	rm -rf build $(VENV)
