"""The ptx target, checked by ptxas, upstream MLIR and, under emulation, onnxruntime.

test_kernels.py, test_control_flow.py and test_compiled_models.py run their cases on it too.
"""

import re
import shutil
import subprocess

import numpy as np
import pytest

import ge_mlir
from ge_mlir.backends.ptx import grid
from ge_mlir.backends.ptx.backend import ARCHITECTURES
from ge_mlir.cli import run

from helpers import oracle
from helpers.native import EMULATED, Net, encoder, residual_network, titles
from tools.checks import ptx as check_ptx
from tools.models import make as make_models

MLIR_OPT = shutil.which("mlir-opt-22") or shutil.which("mlir-opt")
needs_ptxas = pytest.mark.skipif(check_ptx.PTXAS is None, reason="needs NVIDIA's ptxas")


def oddities(net):
    """The schedules and functions that the networks above do not use."""
    x = net.input([2, 20, 33, 35])
    angle = net.op("Pow", net.op("Abs", net.op("Sin", x)), net.input([35]))
    return [
        net.op("Transpose", x, perm=[0, 3, 2, 1]),
        net.op("Mod", net.op("Atan", angle), x, fmod=1),
        net.op("LRN", x, size=3),
        net.op("CumSum", x, np.int64(1)),
        net.op("ArgMax", x, axis=2),
        net.op("Conv", x, net.weight([20, 1, 3, 3]), group=20, pads=[1] * 4),
    ]


@pytest.fixture(scope="module", params=[residual_network, encoder, oddities])
def network(request):
    net = Net()
    outputs = request.param(net)
    outputs = [outputs] if isinstance(outputs, str) else outputs
    return net, outputs, ge_mlir.compile(ge_mlir.load(net.model(*outputs)), target="ptx")


def test_a_network_is_right_under_emulation(network):
    net, outputs, for_gpu = network
    emulated = net.check(*outputs, target=EMULATED)
    for ours, theirs in zip(emulated.groups, for_gpu.groups, strict=True):
        assert ours.lowered_function == theirs.lowered_function


@needs_ptxas
def test_ptxas_assembles_every_kernel_and_none_calls_out(network):
    kernels = check_ptx.kernels_of(network[-1])
    assert all(resources.spilled_bytes == 0 for resources in check_ptx.assemble(kernels))
    assert len(kernels) > 4
    assert not re.search(r"\.extern|\bcall\b|__nv_", "".join(kernels))


@pytest.mark.skipif(MLIR_OPT is None, reason="needs upstream mlir-opt")
def test_upstream_reads_every_kernel_and_what_it_prints_compiles_alike(network, tmp_path):
    net, outputs, result = network
    files = {group.index: tmp_path / f"{group.name}.mlir" for group in result.groups}
    for group in result.groups:
        command = [MLIR_OPT, "-o", files[group.index]]
        subprocess.run(command, input=group.lowered_function, text=True, check=True)
    module = ge_mlir.load(net.model(*outputs))
    again = ge_mlir.compile(module, target="ptx", kernels=files, jobs=1)
    for ours, theirs in zip(again.groups, result.groups, strict=True):
        assert (
            ours.object_code.replace(ours.kernel.encode(), theirs.kernel.encode())
            == theirs.object_code
        )


@needs_ptxas
@pytest.mark.parametrize("arch", ARCHITECTURES)
def test_every_architecture_assembles(arch):
    known = subprocess.run([check_ptx.PTXAS, "--help"], capture_output=True, text=True, check=True)
    if f"'{arch}'" not in known.stdout:
        pytest.skip("this ptxas does not know it")
    net = Net()
    module = ge_mlir.load(net.model(net.op("Softmax", net.input([3, 300]))))
    (kernel,) = check_ptx.kernels_of(ge_mlir.compile(module, target="ptx", arch=arch))
    assert f".target {arch}\n" in kernel and check_ptx.assemble([kernel], arch)[0].shared_bytes


@needs_ptxas
def test_shufflenet_passes_the_script(tmp_path):
    make_models.randomise_light("shufflenet", tmp_path / "shufflenet.onnx")
    row, is_right = check_ptx.check(tmp_path / "shufflenet.onnx", "sm_80")
    assert is_right, row


@pytest.mark.parametrize(
    ("shape", "axis"),
    [([2, 20_000], 1), ([9000, 3], 0), ([40_000, 5], 1), ([3, 50, 700], 1), ([70, 1], 1)],
    ids=["too long to keep", "long columns", "many short rows", "columns", "of one"],
)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_rows_of_every_size(shape, axis, dtype):
    net = Net(dtype=dtype)
    x = net.input(shape)
    norm = net.op("LayerNormalization", x, net.weight(shape[axis:]), axis=axis)
    net.check(
        net.op("Softmax", x, axis=axis), norm, net.op("ArgMin", x, axis=axis), target=EMULATED
    )


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int32, np.int64])
def test_threads_exchange_integers_of_any_width(dtype):
    net, limits = Net(), np.iinfo(dtype)
    values = net.rng.integers(limits.min, limits.max, [5, 700], dtype) // 2
    module = ge_mlir.load(net.model(net.op("ReduceMin", net.input(value=values), np.array([1]))))
    (found,) = ge_mlir.compile(module, target=EMULATED).require_program().run([values])
    np.testing.assert_array_equal(found, values.min(1, keepdims=True))


def test_a_grid_strides_over_more_elements_than_it_has_threads():
    net = Net()
    (group,) = net.check(net.op("Relu", net.input([1_200_001])), target=EMULATED).groups
    assert "grid = 2048 : i64, block = 256" in group.instruction


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32])
@pytest.mark.parametrize(("rows", "columns"), [(700, 750), (5, 33_000), (33_000, 5), (2000, 60)])
def test_large_tiles(rows, columns, dtype):
    """Small products get small tiles, to fill the GPU, so the random cases never reach these."""
    net = Net(dtype=dtype)
    y = net.op("MatMul", net.input([rows, 19]), net.input([19, columns]))
    net.check(y, target=EMULATED)


@pytest.mark.parametrize(
    ("batch", "queries", "keys", "width", "dtype"),
    [(1, 3, 9000, 5, np.float32), (70, 60, 130, 100, np.float32), (70, 40, 70, 40, np.float64)],
)
def test_attention_of_any_size_with_masked_rows(batch, queries, keys, width, dtype):
    net = Net(dtype=dtype)
    mask = np.zeros([queries, keys], dtype)
    mask[0], mask[1, :-1], mask[2, 1:] = -np.inf, -np.inf, -np.inf
    scores = net.op("MatMul", net.input([batch, queries, 18]), net.input([batch, 18, keys]))
    shares = net.op("Softmax", net.op("Add", scores, net.input(value=mask)))
    shares = net.op("Where", net.op("IsNaN", shares), dtype(0.25), shares)
    y = net.op("MatMul", shares, net.input([batch, keys, width]))
    assert len(titles(net.check(y, target=EMULATED))) == 1


def test_a_bad_index_and_a_division_by_zero_are_reported():
    net = Net()
    picked = net.op("Gather", net.input(value=np.arange(9)), net.input(value=[0, 1]))
    module = ge_mlir.load(net.model(net.op("Div", np.int64(6), picked)))
    program = ge_mlir.compile(module, target=EMULATED).require_program()
    for indices, message in (([1, 9], "index is out of range"), ([0, 1], "divided by zero")):
        with pytest.raises(ge_mlir.GeError, match=message):
            program.run([np.arange(1, 10) - (indices[0] == 0), indices])
    assert program.run([np.arange(9), [2, -3]])[0].tolist() == [3, 1]


def test_a_group_with_more_operands_than_a_kernel_may_take_runs_by_numpy():
    net = Net()
    net.check(
        net.op("Sum", *(net.input([2]) for _ in range(520))), target=EMULATED, is_native=False
    )


def test_a_stored_program_is_emulated_whatever_its_shapes(tmp_path):
    net = Net()
    model = net.model(net.op("Relu", net.input([5])))
    ge_mlir.compile(ge_mlir.load(model), target="ptx").program.save(tmp_path / "static.gem")
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "n"
    ge_mlir.compile(ge_mlir.load(model), target="ptx").program.save(tmp_path / "dynamic.gem")
    for name in ("static.gem", "dynamic.gem"):
        found = ge_mlir.load_program(tmp_path / name, emulate=True).run(net.feed)
        oracle.assert_agree(found, oracle.run(model, net.feed))


def test_a_stored_program_with_weights_and_numpy_steps_is_emulated(tmp_path):
    net = Net()
    product = net.op("MatMul", net.input([9, 70]), net.op("Transpose", net.weight([80, 70])))
    model = net.model(net.op("Add", net.by_numpy(product), net.op("Softmax", product)))
    for name, emulate in (("gpu.gem", False), ("emulated.gem", True)):
        result = ge_mlir.compile(ge_mlir.load(model), target="ptx", arch="sm_90", emulate=emulate)
        result.program.save(tmp_path / name)
        program = ge_mlir.load_program(tmp_path / name, emulate=True)
        oracle.assert_agree(program.run(net.feed), oracle.run(model, net.feed))
        assert program.fallbacks == result.fallbacks == ["fusion_group_1 (Cumsum)"]


def test_a_cached_kernel_keeps_its_launch_and_its_architecture(tmp_path):
    net = Net()
    module = ge_mlir.load(net.model(net.op("Softmax", net.input([300, 300]))))
    first, second, other = (
        ge_mlir.compile(module, target="ptx", arch=arch, cache=tmp_path).groups[0]
        for arch in (None, "sm_80", "sm_90")
    )
    assert [group.is_cached for group in (first, second, other)] == [False, True, False]
    assert first.instruction == second.instruction and "block = 256" in first.instruction
    assert first.assembly == second.object_code.decode() != other.assembly


@pytest.mark.parametrize("network", [residual_network, encoder])
def test_blocks_take_turns_where_the_grid_is_too_small(network, monkeypatch):
    monkeypatch.setattr(grid, "_MOST_BLOCKS", 2)
    net = Net()
    result = net.check(network(net), target=EMULATED)
    assert "scf.for %item" in "".join(group.lowered_function for group in result.groups)


def test_no_grid_has_more_blocks_than_a_gpu_takes():
    module = ge_mlir.parse("""
        !x = tensor<180000x180000x32xf32>
        func.func @main(%x: !x) -> !x {
          %y = ge.SoftmaxV2(%x) : (!x) -> !x
          func.return %y : !x
        }""")
    (group,) = ge_mlir.compile(module, target="ptx", stage="codegen").groups
    assert f"grid_size = array<i32: {2**31 - 1}, 1, 1>" in group.lowered_function
    assert f"{180000**2 // 8} : index" in group.lowered_function and ".entry" in group.assembly


def test_a_concat_of_one_value_twice_resumes_and_is_emulated(tmp_path):
    net = Net()
    pooled = net.op("MaxPool", net.input([1, 4, 6, 6]), kernel_shape=[2, 2])
    model = net.model(net.op("Relu", net.op("Concat", pooled, pooled, axis=1)))
    result = ge_mlir.compile(ge_mlir.load(model), target="ptx", dump_dir=tmp_path / "dump")
    assert sum("MaxPool" in title for title in titles(result)) == 1
    result.program.save(tmp_path / "m.gem")
    found = ge_mlir.load_program(tmp_path / "m.gem", emulate=True).run(net.feed)
    oracle.assert_agree(found, oracle.run(model, net.feed))
    assert run.main([str(tmp_path / "dump"), "--target=ptx", "--emulate", "--verify", "-j1"]) == 0
