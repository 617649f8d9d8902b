"""What the definition of a node is written with, where ONNX gives none or a slow one.

A definition builds detached ops from stand-ins for the node's inputs, for any sizes.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial, reduce
from inspect import signature

from xdsl.ir import SSAValue

from ge_mlir.building.regions import Results, defined, finished
from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.slicing import END
from ge_mlir.dialects.ge.types import spec_of_type, type_of_spec
from ge_mlir.formats.onnx.node import OnnxNode
from ge_mlir.formats.onnx.passthrough import composite, defined_by, wanted_outputs
from ge_mlir.formats.onnx.scope import ImportRule, Unmodelled, modelled
from ge_mlir.tensors.dtypes import DType
from ge_mlir.transforms.rewrite.shaping import ints

Size = SSAValue | int
"""A number, or an i64 of rank 0."""


def by_definition(define: Callable[..., SSAValue | Sequence[SSAValue | None]]) -> ImportRule:
    """The rule that imports a node as a `ge.Composite`. `define` takes what a rule takes."""

    def rule(node: OnnxNode, *inputs: SSAValue | None) -> Sequence[SSAValue | None]:
        return composite(node, inputs, partial(define, node))

    rule.__signature__ = signature(define)  # type: ignore[attr-defined]
    return rule


def by_tracing(define: Callable[..., Results]) -> ImportRule:
    """`by_definition` for a `define` that takes and gives `Tracer`s. It needs the inputs' ranks."""

    def rule(node: OnnxNode, *inputs: SSAValue | None) -> Sequence[SSAValue | None]:
        # By way of their types: the definition must not rest on the values of today's operands.
        specs = [spec_of_type(type_of_spec(node.spec(x))) if x else None for x in inputs]
        modelled(all(spec.shape is not None for spec in filter(None, specs)))
        block, results = defined(specs, partial(define, node))
        return defined_by(node, inputs, finished(block, wanted_outputs(node, results)))

    rule.__signature__ = signature(define)  # type: ignore[attr-defined]
    return rule


def known_input(node: OnnxNode, index: int) -> tuple[int, ...]:
    """The elements of an input without whose value the node passes through."""
    return node.known(node.scope.lookup(node.proto.input[index]))


def rank_of(x: SSAValue) -> int:
    if (rank := ge.spec_of(x).rank) is None:
        raise Unmodelled
    return rank


def fixed_size(x: SSAValue, axis: int) -> int:
    """A size without which the node passes through."""
    if not rank_of(x) or not isinstance(size := (ge.spec_of(x).shape or ())[axis], int):
        raise Unmodelled
    return size


def scalar(size: Size) -> SSAValue:
    return ge.Const.of_ints(size).y if isinstance(size, int) else size


def size_of(x: SSAValue, axis: int) -> SSAValue:
    return ge.Gather(ge.Shape(x, dtype=DType.I64), ge.Const.of_ints(axis)).y


def as_i64(x: SSAValue, *shape: int) -> SSAValue:
    return ge.Reshape(ge.Cast(x, dst_type=DType.I64), ints(shape)).y


def number_like(number: float, x: SSAValue) -> SSAValue:
    return ge.Const(number, ge.spec_of(x).dtype).y


def vector(*sizes: Size) -> SSAValue:
    parts = [ints([n]).y if isinstance(n, int) else ge.Unsqueeze(n, axes=[0]).y for n in sizes]
    return ge.ConcatD(parts, concat_dim=0).y if parts[1:] else parts[0]


def with_shape(x: SSAValue, *shape: Size) -> SSAValue:
    return ge.Reshape(x, vector(*shape), allowzero=1).y


def cut(x: SSAValue, axis: int, start: Size = 0, stop: Size = END) -> SSAValue:
    return ge.StridedSliceV2(x, vector(start), vector(stop), ints([axis])).y


def counting(start: Size, stop: Size) -> SSAValue:
    return ge.Range(scalar(start), scalar(stop), scalar(1)).y


def where(condition: ge.GeOp | SSAValue, then: SSAValue, otherwise: SSAValue | float) -> SSAValue:
    other = otherwise if isinstance(otherwise, SSAValue) else number_like(otherwise, then)
    return ge.SelectV2(condition, then, other).results[0]


def all_of(*conditions: ge.GeOp) -> SSAValue:
    return reduce(lambda a, b: ge.LogicalAnd(a, b), conditions).results[0]


def checked(x: SSAValue, holds: SSAValue, expected: str) -> SSAValue:
    """x, once the run has made sure that every element of `holds` is true."""
    faults = ge.Cast(ge.LogicalNot(holds), dst_type=DType.I64)
    count = ge.ReduceSum(ge.Reshape(faults, ints([-1])), ints([0]))
    return where(ge.Check(ge.Equal(count, scalar(0)), message=f"expected {expected}"), x, 0)


def split_heads(x: SSAValue, heads: int, width: int) -> SSAValue:
    """[batch, length, heads * width] -> [batch, heads, length, width]."""
    return ge.Transpose(ge.Reshape(x, ints([0, 0, heads, width])), ints([0, 2, 1, 3])).y


def joined_heads(x: SSAValue, heads: int, width: int) -> SSAValue:
    return ge.Reshape(ge.Transpose(x, ints([0, 2, 1, 3])), ints([0, 0, heads * width])).y
