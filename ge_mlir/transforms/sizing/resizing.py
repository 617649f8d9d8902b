"""A Resize of dynamic axes, as ops that compute its positions and weights at run time.

They follow the op's reference step by step, and in its precision: nearness depends on rounding.
"""

from __future__ import annotations

from functools import reduce
from typing import Any

from xdsl.ir import SSAValue

from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.generators import floats_of
from ge_mlir.dialects.ge.halves import HALVES
from ge_mlir.dialects.ge.resize import nearest_rule
from ge_mlir.dialects.ge.sizes import literal_of
from ge_mlir.tensors.conditions import Condition
from ge_mlir.tensors.dtypes import DType
from ge_mlir.tensors.shapes import Spec
from ge_mlir.tensors.symbolic import Dim, is_bound, variables_in
from ge_mlir.transforms.rewrite.shaping import along, cast_like
from ge_mlir.transforms.sizing.scope import Scope

_WITHOUT_FORMULA = ("tf_crop_and_resize", "half_pixel_symmetric")


class _Vector:
    """A tensor with Python's operators, whose other operands take its element type."""

    def __init__(self, value: SSAValue) -> None:
        self.value = value

    @staticmethod
    def of(dim: Dim, dtype: DType) -> _Vector:
        return _Vector(literal_of(Spec(DType.I64, (), (dim,))).y).to(dtype)

    def to(self, dtype: DType) -> _Vector:
        return _Vector(ge.Cast(self.value, dst_type=dtype).y)

    def _operand(self, other: _Vector | float) -> SSAValue:
        if isinstance(other, _Vector):
            return other.value
        return ge.Const(other, ge.spec_of(self.value).dtype).y

    def apply(self, op: Any, *others: _Vector | float) -> _Vector:
        return _Vector(op(self.value, *map(self._operand, others)).results[0])

    def unless(self, condition: _Vector, other: _Vector | float) -> _Vector:
        return _Vector(ge.SelectV2(condition.value, self._operand(other), self.value).results[0])

    def __add__(self, other: _Vector | float) -> _Vector:
        return self.apply(ge.Add, other)

    def __sub__(self, other: _Vector | float) -> _Vector:
        return self.apply(ge.Sub, other)

    def __mul__(self, other: _Vector | float) -> _Vector:
        return self.apply(ge.Mul, other)

    def __truediv__(self, other: _Vector | float) -> _Vector:
        return self.apply(ge.Div, other)


def resize(scope: Scope, op: ge.Resize | ge.ResizeNearestNeighborV2) -> SSAValue | None:
    """Decompose the op, if it resamples a dynamic axis in a way that has a formula."""
    if isinstance(op, ge.ResizeNearestNeighborV2):
        (mode, rounding), method = op.sampling, "nearest"
    elif op.antialias or op.keep_aspect_ratio_policy != "stretch":
        return None
    else:
        mode, rounding, method = op.coordinate_transformation_mode, op.nearest_mode, op.mode
    axes = _axes(scope, op)
    lengths = ge.dims_of(op.x)
    if mode in _WITHOUT_FORMULA or all(isinstance(lengths[a] * n, int) for a, n, _ in axes):
        return None
    x = op.x
    if method != "nearest" and ge.spec_of(x).dtype in HALVES:
        x = ge.Cast(x, dst_type=DType.F32).y
    for axis, size, factor in axes:
        length = lengths[axis]
        scope.require([Condition(length, "be at least", 1, is_assumed=True)])
        dtype = DType.F32 if method == "nearest" else DType.F64
        ends = (literal_of(Spec(DType.I64, (), (end,))) for end in (0, size, 1))
        steps = _Vector(ge.Range(*ends).y)
        sources = _sources(mode, steps.to(dtype), length, size, factor).to(DType.F64)
        if method == "nearest":
            shift, up = nearest_rule(rounding)
            taps, weights = [(sources + shift).apply(ge.Ceil if up else ge.Floor)], list[_Vector]()
        else:
            taps, weights = _interpolation(op, sources, _Vector.of(length, DType.F64))
        last = _Vector.of(length - 1, DType.I64)
        positions = [tap.to(DType.I64).apply(ge.ClipByValue, 0, last) for tap in taps]
        if factor is None and isinstance(op, ge.Resize):  # an axis of the same size is left alone
            is_same = _Vector.of(size, DType.I64).apply(ge.Equal, last + 1)
            positions = [position.unless(is_same, steps) for position in positions]
            weights = [weight.unless(is_same, 1 / len(taps)) for weight in weights]
        parts = [ge.GatherV2(x, p.value, ge.Const.of_ints(axis)).y for p in positions]
        for index, weight in enumerate(weights):
            factors = along(cast_like(weight.value, x), axis, len(lengths))
            parts[index] = ge.Mul(parts[index], factors).y
        x = reduce(lambda a, b: ge.Add(a, b).y, parts)
    return scope.add(cast_like(x, op.x))


def _axes(scope: Scope, op: Any) -> list[tuple[int, Dim, float | None]]:
    """Each axis that is resampled, with its new size, and its scale if one is given."""
    lengths = ge.dims_of(op.x)
    if isinstance(op, ge.ResizeNearestNeighborV2):
        first, sizes = op.data_format.index("H"), scope[op.size].values or ()
        scope.require(Condition(size, "be at least", 0) for size in sizes)
        return [(first + n, size, None) for n, size in enumerate(sizes)]
    found: list[tuple[int, Dim, float | None]] = []
    axes = op.resized_axes(len(lengths))
    if op.sizes is not None and (sizes := scope[op.sizes].values or ()):
        scope.require(Condition(size, "be at least", 0) for size in sizes)
        for axis, size in zip(axes, sizes, strict=True):
            is_read = any(name.startswith("_") for name in variables_in(size))
            if is_read and axis < 2 < len(lengths):  # the batch and the channels
                scope.require([Condition(size, "equal", lengths[axis], is_assumed=True)])
            elif size != lengths[axis]:
                found.append((axis, size, None))
        return found
    inferred = scope.infer(op)[0].shape or ()
    for axis, factor in zip(axes, floats_of(op.scales) or (), strict=False):
        if factor != 1:
            size = inferred[axis]
            if not is_bound(size):
                scaled = (_Vector.of(lengths[axis], DType.F32) * factor).to(DType.I64)
                (size,) = scope.read(scope.add(scaled.value), is_signed=False)
            scope.require([Condition(size, "differ from", lengths[axis], is_assumed=True)])
            found.append((axis, size, factor))
    return found


def _sources(mode: str, at: _Vector, length: Dim, size: Dim, factor: float | None) -> _Vector:
    dtype = ge.spec_of(at.value).dtype
    ratio = (_Vector.of(size, DType.F64) / _Vector.of(length, DType.F64)).to(dtype)
    scale = ratio if factor is None else factor
    is_single = _Vector.of(size, dtype).apply(ge.Equal, 1)
    if mode == "align_corners":
        return (at * _Vector.of(length - 1, dtype) / _Vector.of(size - 1, dtype)).unless(
            is_single, 0
        )
    if mode == "asymmetric":
        return at / scale
    centres = (at + 0.5) / scale
    if mode == "tf_half_pixel_for_nn":
        return centres
    return (centres - 0.5).unless(is_single, 0) if mode == "pytorch_half_pixel" else centres - 0.5


def _interpolation(
    op: Any, sources: _Vector, length: _Vector
) -> tuple[list[_Vector], list[_Vector]]:
    reach, a = 1 if op.mode == "linear" else 2, op.cubic_coeff_a
    taps, weights = [], []
    for offset in range(1 - reach, reach + 1):
        tap = sources.apply(ge.Floor) + offset
        d = (tap - sources).apply(ge.Abs)
        if op.mode == "linear":
            weight = d * -1 + 1
        elif offset in (0, 1):
            weight = (d * (a + 2) - (a + 3)) * d * d + 1
        else:
            weight = (((d - 5) * d + 8) * d - 4) * a
        if op.exclude_outside:
            weight = weight.unless(tap.apply(ge.Less, 0), 0).unless(
                tap.apply(ge.GreaterEqual, length), 0
            )
        taps.append(tap)
        weights.append(weight)
    total = reduce(_Vector.__add__, weights)
    return taps, [weight / total for weight in weights]
