"""Passes read weights only when they must, and never hold more than they need."""

import numpy as np
import pytest
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Block, Region

import ge_mlir
from ge_mlir.dialects import ge
from ge_mlir.tensors.shapes import Spec
from ge_mlir.tensors.weights import WeightFile
from ge_mlir.transforms.rewrite import derived

WEIGHTS = np.random.default_rng(0).standard_normal((256, 256), np.float32)


@pytest.fixture
def stored(tmp_path, monkeypatch):
    """Makes constants whose bytes are in files; `reads` lists the size of each read."""

    def store(array):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.bin"
        array.tofile(path)
        return ge.Const.of_blob(Spec.of_array(array), WeightFile(path).blob(0, array.nbytes))

    def read_into(self, offset, buffer, read=WeightFile.read_into):
        store.reads.append(len(buffer))
        read(self, offset, buffer)

    store.reads = []
    monkeypatch.setattr(WeightFile, "read_into", read_into)
    return store


def module_of(*outputs):
    block = Block()
    pending = [(op, False) for op in reversed(outputs)]
    while pending:
        op, is_ready = pending.pop()
        if op.parent is None and is_ready:
            block.add_op(op)
        elif op.parent is None:
            pending += [(op, True), *((x.owner, False) for x in op.operands)]
    block.add_op(ReturnOp(*outputs))
    types = [op.results[0].type for op in outputs]
    return ModuleOp([FuncOp("main", ((), types), Region(block))])


def constants(module):
    return [op for op in module.walk() if isinstance(op, ge.Const)]


def test_folding_reads_nothing_until_the_result_is_needed(stored):
    module = module_of(ge.Relu(ge.TransposeD(stored(WEIGHTS), perm=[1, 0])))
    ge_mlir.optimize(module)
    assert not stored.reads
    (folded,) = constants(module)
    np.testing.assert_array_equal(folded.array(), np.maximum(WEIGHTS.T, 0))


def test_a_view_shares_its_bytes(stored):
    weights = stored(WEIGHTS)
    blob = weights.blob
    module = module_of(ge.Flatten(weights, axis=0))
    ge_mlir.optimize(module)
    assert [(c.blob, c.spec.shape) for c in constants(module)] == [(blob, (1, 65536))]


def test_a_deep_chain_of_folds_is_neither_recursive_nor_exponential(stored):
    value = stored(WEIGHTS[:32])
    for _ in range(1500):
        value = ge.Maximum(value, value)
    module = module_of(value)
    ge_mlir.run_passes(module, "fold-constants")
    np.testing.assert_array_equal(ge_mlir.evaluate(module)[0], WEIGHTS[:32])
    assert len(stored.reads) < 50


def test_the_largest_weights_are_not_computed_on(stored, monkeypatch):
    monkeypatch.setattr(derived, "_MAX_COMPUTED_BYTES", 1 << 16)
    module = module_of(ge.Relu(stored(WEIGHTS)))
    ge_mlir.optimize(module)
    assert any(isinstance(op, ge.Relu) for op in module.walk())


def test_equal_weights_merge_and_unlike_ones_are_barely_read(stored):
    almost = WEIGHTS.copy()
    almost[40, 40] += 1
    module = module_of(*map(stored, (WEIGHTS, WEIGHTS, almost)))
    ge_mlir.optimize(module)
    assert len(constants(module)) == 2
    np.testing.assert_array_equal(ge_mlir.evaluate(module), [WEIGHTS, WEIGHTS, almost])

    stored.reads.clear()
    ge_mlir.optimize(module_of(*map(stored, (WEIGHTS, -WEIGHTS, WEIGHTS[:100]))))
    assert sum(stored.reads) < WEIGHTS.nbytes / 50


@pytest.mark.parametrize(("goal", "scales"), [("file", 1), ("compile", 0)])
def test_a_scale_does_not_duplicate_shared_weights_in_a_file(stored, goal, scales):
    weights = stored(WEIGHTS)
    x = ge.Opaque.typed([weights.y.type], [], type="Source")
    module = module_of(ge.Muls(ge.MatMulV2(x, weights), value=2), ge.MatMulV2(weights, x))
    ge_mlir.optimize(module, goal=goal)
    assert sum(isinstance(op, ge.Muls) for op in module.walk()) == scales


def test_filled_weights_absorb_a_scale_and_stay_small():
    weights = ge.Fill(ge.Const.of_ints([256, 256]), ge.Const(np.float32(0.5)))
    x = ge.Opaque.typed([weights.y.type], [], type="Source")
    module = module_of(ge.Mul(ge.MatMulV2(x, weights), ge.Const(WEIGHTS[0])))
    ge_mlir.optimize(module)
    (expand,) = (op for op in module.walk() if isinstance(op, ge.Expand))
    np.testing.assert_array_equal(expand.x.owner.array(), WEIGHTS[:1] * 0.5)
    assert not any(isinstance(op, ge.Mul) for op in module.walk())
