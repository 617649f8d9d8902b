"""Constants, and the ops that `tensor` has a way to move elements for."""

from __future__ import annotations

from typing import Any

from xdsl.dialects import tensor

from ge_mlir.backends.emit.values import constant
from ge_mlir.backends.linalg.converter import CONVERSIONS, Converter
from ge_mlir.backends.linalg.nests import mapped
from ge_mlir.backends.linalg.tensors import Tensor, tensor_type
from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.views import View
from ge_mlir.tensors.dtypes import DType
from ge_mlir.tensors.shapes import MAX_TRACKED_VALUES
from ge_mlir.tensors.symbolic import at_least, fixed


@CONVERSIONS.add(ge.Const)
def _constant(c: Converter, op: ge.Const) -> Tensor:
    dtype, shape = op.spec.dtype, op.spec.static_shape
    if dtype is DType.BOOL and fixed(op.spec.size) > MAX_TRACKED_VALUES:
        # Releases of MLIR differ on whether the bytes of a long literal of i1 are packed.
        return mapped(c, lambda x: x, dtype, shape, Tensor(DType.U8, shape, op.array))
    return Tensor(dtype, shape, op.array)


@CONVERSIONS.add(ge.Sizes)
def _sizes(c: Converter, op: ge.Sizes) -> Tensor:
    dtype, shape = ge.spec_of(op.y).dtype, ge.dims_of(op.y)
    elements = (constant(c.builder, size, dtype).ssa for size in op.values)
    return c.add(
        tensor.FromElementsOp(*elements, result_type=tensor_type(dtype, shape)), dtype, shape
    )


@CONVERSIONS.add(View, ge.TensorMove)
def _view(c: Converter, op: Any) -> Tensor:
    retype = c.cast if isinstance(op, ge.Identity) else c.reshape
    return retype(c.unrounded(op.x), ge.dims_of(op.y))


@CONVERSIONS.add(ge.TransposeLike)
def _transpose(c: Converter, op: ge.TransposeLike) -> Tensor:
    return c.transpose(c.unrounded(op.operands[0]), op.permutation or ())


@CONVERSIONS.add(ge.ConcatLike)
def _concat(c: Converter, op: ge.ConcatLike) -> Tensor:
    shape = ge.dims_of(op.y)
    return c.concat([c[x] for x in op.inputs], (op.axis or 0) % len(shape), shape)


def _goes_forwards(op: ge.SliceLike) -> bool:
    return op.has_known_cuts and all(at_least(part.step, 1) for part in op.stretches)


@CONVERSIONS.add(ge.SliceLike, when=_goes_forwards)
def _slice(c: Converter, op: ge.SliceLike) -> Tensor:
    bounds = zip(*op.stretches, strict=True) if op.stretches else ((), ())
    return c.reshape(c.slice(c.unrounded(op.x), *bounds), ge.dims_of(op.y))


def _only_adds(op: ge.PadLike) -> bool:
    return op.pad_mode == "constant" and all(at_least(n, 0) for pair in op.margins for n in pair)


@CONVERSIONS.add(ge.PadLike, when=_only_adds)
def _pad(c: Converter, op: ge.PadLike) -> Tensor:
    fill = 0 if op.fill is None else c.read(c[op.fill], [0] * len(ge.dims_of(op.fill)))
    return c.pad(c[op.x], op.margins, fill)
