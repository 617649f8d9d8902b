"""Exporting ge.Check. ONNX has no op that raises, so a failure becomes an index out of range."""

from __future__ import annotations

from functools import reduce

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, SSAValue

from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.types import is_modelled
from ge_mlir.formats.onnx.rules import OnnxRules
from ge_mlir.formats.onnx.writer import Writer
from ge_mlir.support.errors import GeError
from ge_mlir.tensors.dtypes import DType
from ge_mlir.transforms.rewrite.editing import clone_module, erase

rules = OnnxRules()


def with_checks_as_indices(module: ModuleOp) -> ModuleOp:
    """A module whose blocks pass each result through a Gather that fails where a check would.

    Runtimes and optimisers drop a node that no output needs, so the outputs must need this one.
    """
    if not any(isinstance(op, ge.Check) for op in module.walk()):
        return module
    module = clone_module(module)
    for block in dict.fromkeys(op.parent for op in module.walk() if isinstance(op, ge.Check)):
        assert block is not None
        _index_results(block)
    return module


def _index_results(block: Block) -> None:
    end, conditions = block.last_op, []
    assert end is not None

    def added(op: ge.GeOp) -> SSAValue:
        block.insert_op_before(op, end)
        return op.results[0]

    if not any(is_modelled(value.type) for value in end.operands):
        return
    for check in [op for op in block.ops if isinstance(op, ge.Check)]:
        conditions.append(check.condition)
        check.y.replace_all_uses_with(check.condition)
        erase(check)
    holds = reduce(lambda a, b: added(ge.LogicalAnd(a, b)), conditions)
    index = added(ge.Cast(added(ge.LogicalNot(holds)), dst_type=DType.I64))
    axis = added(ge.Const.of_ints(0))
    end.operands = [
        added(ge.GatherV2(added(ge.Unsqueeze(value, axes=[0])), index, axis))
        if is_modelled(value.type)
        else value
        for value in end.operands
    ]


@rules.exports(ge.Check)
def _export_check(w: Writer, op: ge.Check) -> str:
    raise GeError("expected a tensor among the results of a block that holds a check, found none")
