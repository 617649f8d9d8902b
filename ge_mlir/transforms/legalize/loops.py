"""ONNX's Loop, as GE's While."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.ir import Block, Region, SSAValue

from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.regions import yielded
from ge_mlir.dialects.ge.types import type_of_spec
from ge_mlir.support.errors import require
from ge_mlir.support.lazy import np
from ge_mlir.tensors.dtypes import DType
from ge_mlir.tensors.shapes import Spec
from ge_mlir.tensors.symbolic import unknown_size
from ge_mlir.transforms.rewrite.editing import copied_body
from ge_mlir.transforms.rewrite.patterns import end_with, loose_ops
from ge_mlir.transforms.rewrite.shaping import cast_like, ints


def _with_rank(x: SSAValue, rank: int | None) -> SSAValue:
    """Give a tensor of one element this rank."""
    return x if rank in (None, ge.spec_of(x).rank) else ge.Reshape(x, ints([1] * (rank or 0))).y


def as_while(op: ge.Loop) -> Sequence[SSAValue]:
    """A While carries the counter, its limit, the condition, the inputs, and what is collected."""
    turn, flag, *arguments = op.body.block.args
    rows = [ge.spec_of(value) for value in yielded(op.body)[1 + op.carried :]]
    for spec in rows:
        require(spec.is_static, "a static shape for each value that it collects", spec)
    zero = ge.Const.of_ints(0).y
    limit = cast_like(op.trip_count or ge.Const.of_ints(np.iinfo(np.int64).max).y, zero)
    header = [zero, _with_rank(limit, 0), _with_rank(op.cond or ge.Const(True).y, 0)]
    stacks = [ge.Const(np.zeros((0, *spec.static_shape)), spec.dtype).y for spec in rows]
    types = [
        *(type_of_spec(Spec(dtype, ())) for dtype in (DType.I64, DType.I64, DType.BOOL)),
        *(argument.type for argument in arguments),
        *(type_of_spec(spec.with_shape((unknown_size(), *spec.static_shape))) for spec in rows),
    ]
    test = Block(arg_types=types)
    end_with(test, [ge.LogicalAnd(ge.Less(*test.args[:2]), test.args[2]).y])

    body = Block(arg_types=types)
    count, limit, goes_on, *state = body.args
    inputs, stacked = state[: len(arguments)], state[len(arguments) :]
    given = [_with_rank(x, ge.spec_of(own).rank) for x, own in ((count, turn), (goes_on, flag))]
    ops, (condition, *results) = copied_body(op.body.block, [*given, *inputs])
    body.add_ops([*loose_ops(given), *ops])
    grown = [
        ge.ConcatD([stack, ge.Unsqueeze(row, axes=[0])], concat_dim=0, N=2).y
        for stack, row in zip(stacked, results[op.carried :], strict=True)
    ]
    following = [ge.Add(count, ge.Const.of_ints(1)).y, limit, _with_rank(condition, 0)]
    end_with(body, [*following, *results[: op.carried], *inputs[op.carried :], *grown])

    loop = ge.While([*header, *op.input, *stacks], Region(test), Region(body))
    return [*loop.results[3 : 3 + op.carried], *loop.results[3 + len(arguments) :]]
