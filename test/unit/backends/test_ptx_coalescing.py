"""The addresses of a kernel's first warp, worked out from its IR, must lie side by side."""

import operator

import numpy as np
import pytest

import ge_mlir

from helpers.native import Net

SECTOR_FLOATS = 8
ON_INDICES = {
    "arith.addi": operator.add,
    "arith.muli": operator.mul,
    "arith.divui": operator.floordiv,
    "arith.remui": operator.mod,
    "arith.minsi": np.minimum,
    "arith.maxsi": np.maximum,
}


def sectors(kernel):
    """For each access to global memory, the sectors touched in the first turn of its loops."""
    (function,) = ge_mlir.parse(kernel).ops
    known, counts = {}, []
    for op in function.walk():
        if op.name == "scf.for":
            known[op.body.block.args[0]] = known[op.lb]
        elif op.name in ("memref.load", "memref.store"):
            *_, memref, index = op.operands
            if memref in function.args:
                counts.append((memref.name_hint, len(np.unique(known[index] // SECTOR_FLOATS))))
        elif op.name == "arith.constant":
            known[op.result] = op.value.value.data
        elif op.name == "gpu.thread_id":
            known[op.result] = np.arange(32)
        elif op.name in ("gpu.block_id", "arith.index_cast"):
            known[op.results[0]] = 0
        elif op.name in ON_INDICES and known.keys() >= {*op.operands}:
            known[op.results[0]] = ON_INDICES[op.name](*map(known.get, op.operands))
    return counts


def swapped(net, *shape):
    order = [*range(len(shape) - 2), len(shape) - 1, len(shape) - 2]
    return net.op("Transpose", net.input([*shape[:-2], shape[-1], shape[-2]]), perm=order)


def convolutions(net):
    x = net.op("Conv", net.input([1, 64, 32, 32]), net.weight([64, 64, 1, 1]))
    x = net.op("Conv", x, net.weight([64, 1, 3, 3]), group=64)
    x = net.op("Conv", x, net.weight([128, 64, 3, 3]))
    return net.op("GlobalAveragePool", net.op("MaxPool", x, kernel_shape=[2, 2]))


def attention(net):
    scores = net.op("MatMul", net.input([12, 128, 64]), swapped(net, 12, 64, 128))
    return net.op("MatMul", net.op("Softmax", scores), net.input([12, 128, 64]))


CASES = {
    "element-wise": lambda net: net.op("Add", net.input([64, 256]), net.input([256])),
    "transpose": lambda net: swapped(net, 3, 128, 256),
    "rows": lambda net: net.op("Softmax", net.input([512, 256])),
    "columns": lambda net: net.op("Softmax", net.input([512, 256]), axis=0),
    "transposed rows": lambda net: net.op("ReduceSum", swapped(net, 512, 256), np.array([1])),
    "matmul": lambda net: net.op("MatMul", net.input([512, 256]), net.input([256, 512])),
    "transposed": lambda net: net.op("MatMul", swapped(net, 512, 256), swapped(net, 256, 512)),
    "weights": lambda net: net.op("Gemm", net.input([512, 256]), net.weight([512, 256]), transB=1),
    "vector by matrix": lambda net: net.op("MatMul", net.input([1, 256]), net.input([256, 512])),
    "vector by rows": lambda net: net.op("MatMul", net.input([1, 256]), swapped(net, 256, 512)),
    "matrix by vector": lambda net: net.op("MatMul", net.input([512, 256]), net.input([256])),
    "convolutions": convolutions,
    "attention": attention,
}


@pytest.mark.parametrize("name", CASES)
def test_a_warp_touches_no_more_sectors_than_its_floats_fill(name):
    net = Net()
    module = ge_mlir.load(net.model(CASES[name](net)))
    for group in ge_mlir.compile(module, target="ptx", stage="lowering").groups:
        counts = sectors(group.lowered_function)
        assert max(count for _, count in counts) <= 32 // SECTOR_FLOATS, (group.title, counts)
