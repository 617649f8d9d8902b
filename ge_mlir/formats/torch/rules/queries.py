"""Ops that give Python values: sizes, types, and the number in a tensor."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

from ge_mlir.building import promotion
from ge_mlir.building.values import Extent, Operand, Tracer, equal, folded, op
from ge_mlir.dialects import ge
from ge_mlir.formats.torch import dtypes
from ge_mlir.formats.torch.checks import check, check_range
from ge_mlir.formats.torch.moves import count_of, reshaped, taken
from ge_mlir.formats.torch.table import Unsupported, rule
from ge_mlir.support.errors import require
from ge_mlir.tensors.conditions import differ
from ge_mlir.tensors.dtypes import DType

_FACTS = {
    "prim::device": "cpu",
    "prim::is_cpu": True,
    "prim::layout": 0,
    "prim::is_cuda prim::is_xpu prim::is_mps prim::is_meta": False,
    "prim::is_nested prim::is_sparse prim::is_quantized prim::is_mkldnn is_complex": False,
}


def _fact(names: str, answer: object) -> None:
    @rule(names)
    def _(x: Tracer) -> object:
        return answer


for _names, _answer in _FACTS.items():
    _fact(_names, _answer)


@rule("size sym_size prim::shape")
def _size(x: Tracer, dim: int | None = None) -> Any:
    return x.shape if dim is None else x.size(dim)


@rule("prim::requires_grad")
def _requires_grad(x: Tracer) -> bool:
    """Whether `x` is a parameter: under `torch.no_grad`, nothing else requires a gradient."""
    return x.ssa in x.builder.parameters


@rule("len")
def _len(x: Tracer) -> Extent:
    return x.size(0)


@rule("dim")
def _dim(x: Tracer) -> int:
    return x.rank


@rule("numel sym_numel")
def _numel(x: Tracer) -> Extent:
    return count_of(x.shape)


@rule("prim::dtype")
def _dtype(x: Tracer) -> int:
    return dtypes.CODES[x.dtype]


@rule("is_floating_point")
def _is_floating_point(x: Tracer) -> bool:
    return x.dtype.is_float


def _number(x: Tracer, dtype: DType) -> Tracer:
    require(not differ(x.spec.size, 1), "a tensor of one element", x.spec)
    return replace(reshaped(x, []).to(dtype), is_number=True)


@rule("item _local_scalar_dense ScalarImplicit")
def _item(x: Tracer) -> Tracer:
    return _number(x, (DType.BOOL, DType.I64, DType.F64)[promotion.category(x.dtype)])


rule("Int IntImplicit")(partial(_number, dtype=DType.I64))
rule("Float FloatImplicit")(partial(_number, dtype=DType.F64))


@rule("Bool is_nonzero")
def _bool(x: Tracer) -> Tracer:
    return _number(x, DType.BOOL)


def to_list(x: Tracer) -> Any:
    if x.rank == 0:
        return folded(_item(x))
    if not isinstance(length := x.dims[0], int):
        raise Unsupported("of a dynamic axis")
    return [to_list(taken(x, 0, index)) for index in range(length)]


@rule("equal")
def _equal(x: Tracer, other: Tracer) -> Operand:
    if x.rank != other.rank or any(map(differ, x.dims, other.dims)):
        return False
    if x.dims != other.dims:
        raise Unsupported("of dynamic shapes")
    return _bool(op(ge.ReduceMin, equal(x, other), list(range(x.rank))))


@rule("_assert_async _assert_scalar")
def _assert(x: Tracer, assert_msg: str = "assertion") -> None:
    check(x.builder, _bool(x), assert_msg)


@rule("_assert_tensor_metadata")
def _assert_metadata(
    x: Tracer, size: Any = None, stride: Any = None, dtype: DType | None = None
) -> None:
    require(dtype in (None, x.dtype), f"the type {dtype}", x.dtype)
    if size is not None:
        require(len(size) == x.rank, f"a tensor of rank {len(size)}", x.spec)
        for axis, expected in enumerate(size):
            check(x.builder, equal(x.size(axis), expected), f"axis {axis} has another size")


@rule("sym_constrain_range")
def _constrain(size: Tracer, min: int | None = None, max: int | None = None) -> None:
    check_range(size.builder, size, min, max, "a number")


@rule("sym_constrain_range_for_size")
def _constrain_size(size: Tracer, min: int | None = None, max: int | None = None) -> None:
    check_range(size.builder, size, min or 0, max, "a size")
