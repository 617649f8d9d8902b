"""Every tile that the ptx target can choose, emulated and judged by onnxruntime or float64.

Small products get small tiles, to fill the GPU, so the random cases of test_kernels.py reach few.
"""

import random
import re

import judge
import ml_dtypes
import numpy as np
import pytest
from native import EMULATED, Net, titles

import ge_mlir
from ge_mlir.backends.ptx import tiling


@pytest.fixture
def any_tile(monkeypatch):
    """Makes the compiler choose at random among all that it considers."""

    def choose_with(seed):
        def pick(choices):
            return random.Random(seed).choice(list(choices))

        monkeypatch.setattr(tiling, "choose", lambda problem: pick(tiling.tilings(problem)))
        monkeypatch.setattr(
            tiling, "choose_attention", lambda *pair: pick(tiling.attention_tilings(*pair))
        )

    return choose_with


def tolerance_of(net):
    return 2e-3 if net.dtype == np.float16 else 1e-4


def size(net):
    """Often one that vectors divide, and often not."""
    return net.pick(net.number(3, 150), 4 * net.number(1, 40), 8 * net.number(1, 20))


def either_way(net, make, *shape):
    if net.pick(True, False):
        return make(list(shape))
    order = [*range(len(shape) - 2), len(shape) - 1, len(shape) - 2]
    return net.op("Transpose", make([shape[axis] for axis in order]), perm=order)


@pytest.mark.parametrize("seed", range(36))
def test_a_matmul_with_any_tile(seed, any_tile):
    any_tile(seed)
    net = Net(
        seed, dtype=[np.float32, np.float16, np.float32, np.float16, np.float64, np.int32][seed % 6]
    )
    rows, depth, columns, batch = size(net), size(net) * 2, size(net), net.pick([], [], [2])
    a = either_way(net, net.input, *batch, rows, depth)
    b = either_way(net, net.pick(net.weight, net.input), *batch, depth, columns)
    y = net.op("Add", net.op("MatMul", a, b), net.input([rows, columns]))
    net.check(y, target=EMULATED, tolerance=tolerance_of(net))


@pytest.mark.parametrize("seed", range(16))
def test_a_convolution_with_any_tile(seed, any_tile):
    any_tile(seed)
    net = Net(seed, dtype=[np.float32, np.float16][seed % 2])
    groups, inputs, outputs = net.pick(1, 1, 2), net.pick(3, 12, 16, 32), net.pick(7, 20, 40)
    x = net.input([2, net.number(5, 12), net.number(5, 12), groups * inputs])
    x = net.op("Abs", net.op("Transpose", x, perm=[0, 3, 1, 2]))
    filter, bias = net.weight([groups * outputs, inputs, 3, 3]), net.weight([groups * outputs])
    steps = {"pads": [net.number(0, 2) for _ in range(4)], "strides": [net.pick(1, 2)] * 2}
    y = net.op("Relu", net.op("Conv", x, filter, bias, group=groups, **steps))
    net.check(y, target=EMULATED, tolerance=tolerance_of(net))


@pytest.mark.parametrize("seed", range(18))
def test_attention_with_any_tile(seed, any_tile):
    any_tile(seed)
    net = Net(seed, dtype=[np.float32, np.float16, np.float64][seed % 3])
    queries, keys, depth, width = size(net), size(net), net.pick(8, 19, 64), net.pick(5, 24, 64)
    mask = np.where(net.rng.random([queries, keys]) < 0.3, -np.inf, 0).astype(net.dtype)
    mask[0], mask[1, :-1], mask[1:, -1] = -np.inf, -np.inf, 0
    q = net.op("Mul", net.input([2, queries, depth]), net.dtype(depth**-0.5))
    scores = net.op("MatMul", q, either_way(net, net.input, 2, depth, keys))
    shares = net.op("Softmax", net.op("Add", scores, net.input(value=mask)))
    if seed % 2:
        shares = net.op("Where", net.op("IsNaN", shares), net.dtype(0), shares)
    y = net.op("MatMul", shares, either_way(net, net.input, 2, keys, width))
    assert len(titles(net.check(y, target=EMULATED, tolerance=tolerance_of(net)))) == 1


def test_attention_does_not_overflow_where_the_mean_of_its_values_is_finite():
    net = Net()
    scores = net.op("MatMul", net.input(value=np.zeros([4, 8], "f4")), net.input([8, 300]))
    values = net.input(value=np.full([300, 8], 3e38, "f4"))
    net.check(net.op("MatMul", net.op("Softmax", scores), values), target=EMULATED)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
@pytest.mark.parametrize("arch", ["sm_75", "sm_80"])
def test_halves_use_tensor_cores_where_there_are_any_and_sum_in_float32(dtype, arch):
    net = Net(dtype=dtype)
    a, b = abs(net.random([40, 3000])), abs(net.random([3000, 56]))
    a[3, 5], a[4, 7], b[9, 2] = np.inf, np.nan, -np.inf
    module = ge_mlir.load(net.model(net.op("MatMul", net.input(value=a), net.constant(b))))
    target = EMULATED if arch == "sm_80" else f"ptx:{arch}:emulate"
    result = ge_mlir.compile(module, target=target, cache=False)
    assert ("mma.sync" in result.groups[0].assembly) == (arch == "sm_80")
    with np.errstate(invalid="ignore"):
        expected = (a.astype(np.float64) @ b.astype(np.float64)).astype(dtype)
    tolerance = float(ml_dtypes.finfo(dtype).eps)
    judge.assert_agree(result.require_program().run([a]), [expected], tolerance)


def test_a_deep_product_is_split_across_blocks_and_may_run_again():
    net = Net()
    y = net.op("MatMul", net.input([20, 4000]), net.weight([4000, 30]))
    result = net.check(
        net.op("MatMul", net.op("Tile", y, np.array([1, 50])), net.weight([1500, 9])),
        target=EMULATED,
    )
    assert all("memref.atomic_rmw" in group.lowered_function for group in result.groups)
    # The emulator does not look for races in global memory, so the order is checked here.
    ptx = result.groups[0].assembly
    before, _, after = ptx.rpartition("atom.global")
    words = r"st\.global|bar\.sync|fence\.acq_rel\.gpu|ld\.global(?:\.nc)?"
    assert re.findall(words, before)[-3:] == ["st.global", "bar.sync", "fence.acq_rel.gpu"]
    assert re.findall(words, after)[:2] == ["fence.acq_rel.gpu", "bar.sync"]
    assert "ld.global." in after and "ld.global.nc" not in after


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("first", [1, 2, 8])
def test_a_slice_of_a_concat_is_a_vector_only_where_it_is_aligned(first, dtype, monkeypatch):
    def widest(problem):
        return max(tiling.tilings(problem), key=lambda each: (each.tile.lanes, -each.tile.width))

    monkeypatch.setattr(tiling, "choose", widest)
    net = Net(dtype=dtype)
    product = net.op("MatMul", net.input([40, 16]), net.weight([16, 24]))
    others = [net.op("Neg", net.input([40, n])) for n in (first, 16 - first)]
    joined = net.op("Concat", others[0], product, others[1], axis=1)
    again = net.op("MatMul", product, net.weight([24, 8]))
    result = net.check(joined, again, target=EMULATED, tolerance=tolerance_of(net))
    kernel = next(group.lowered_function for group in result.groups if "MatMul" in group.title)
    stores = [line for line in kernel.splitlines() if "store" in line and "%out0" in line]
    assert stores and all(("alignment" in line) == (first == 8) for line in stores)
