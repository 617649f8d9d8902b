"""Batch, layer, group, instance and RMS normalisation."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ge_mlir.building.values import Extent, Tracer, equal, op
from ge_mlir.dialects import ge
from ge_mlir.formats.torch.checks import check
from ge_mlir.formats.torch.moves import filled
from ge_mlir.formats.torch.rules.activations import refuse_training
from ge_mlir.formats.torch.table import Absent, ResultLayout, rule, with_absent
from ge_mlir.support.errors import require
from ge_mlir.tensors.dtypes import DType

_STATISTICS = [Absent("the statistics of a native normalisation")] * 2


def _affine(
    x: Tracer, shape: Sequence[Extent], weight: Tracer | None, bias: Tracer | None
) -> list[Tracer]:
    return [
        filled(x.constant(neutral), shape) if given is None else given.to(x.dtype)
        for given, neutral in ((weight, 1), (bias, 0))
    ]


def _in_type_of(x: Tracer, parameter: Tracer | None) -> Tracer:
    """`x`, widened if it is a 16-bit tensor that comes with 32-bit parameters."""
    return x.widened() if parameter is not None and parameter.dtype is not x.dtype else x


@rule("batch_norm")
def _batch_norm(
    x: Tracer,
    weight: Tracer | None,
    bias: Tracer | None,
    running_mean: Tracer | None = None,
    running_var: Tracer | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tracer:
    refuse_training(training and running_mean is not None)
    wide = _in_type_of(x, weight if running_mean is None else running_mean)
    operands = *_affine(wide, [x.size(1)], weight, bias), running_mean, running_var
    y = op(ge.BatchNorm, wide, *operands, epsilon=eps, data_format="NCHW", is_training=training)
    return y.to(x.dtype)


rule(
    "native_batch_norm _native_batch_norm_legit "
    "_native_batch_norm_legit_no_training _native_batch_norm_legit_functional"
)(with_absent(_batch_norm, *_STATISTICS))


@rule("instance_norm", ResultLayout.UNKNOWN)
def _instance_norm(
    x: Tracer,
    weight: Tracer | None,
    bias: Tracer | None,
    running_mean: Tracer | None,
    running_var: Tracer | None,
    use_input_stats: bool,
    momentum: float,
    eps: float,
) -> Tracer:
    if not use_input_stats:
        return _batch_norm(x, weight, bias, running_mean, running_var, eps=eps)
    refuse_training(running_mean is not None)
    affine = _affine(x, [x.size(1)], weight, bias)
    return op(ge.InstanceNorm, x, *affine, epsilon=eps, data_format="NCHW")


@rule("group_norm")
def _group_norm(
    x: Tracer,
    num_groups: int,
    weight: Tracer | None = None,
    bias: Tracer | None = None,
    eps: float = 1e-5,
) -> Tracer:
    wide = _in_type_of(x, weight)
    affine = _affine(wide, [x.size(1)], weight, bias)
    y = op(ge.GroupNorm, wide, *affine, num_groups=num_groups, eps=eps, is_training=False)
    return y.to(x.dtype)


@rule("native_group_norm")
def _native_group_norm(
    x: Tracer,
    weight: Tracer | None,
    bias: Tracer | None,
    N: Extent,
    C: Extent,
    HxW: Extent,
    group: int,
    eps: float,
) -> list[Any]:
    return [_group_norm(x, group, weight, bias, eps), *_STATISTICS]


def _trailing(x: Tracer, normalized_shape: Sequence[Extent]) -> list[Extent]:
    shape = [x.size(axis) for axis in range(x.rank)[-len(normalized_shape) :]]
    pairs = zip(shape, normalized_shape, strict=False)
    fits = len(shape) == len(normalized_shape) and all(
        a == b or isinstance(a, Tracer) or isinstance(b, Tracer) for a, b in pairs
    )
    require(fits, f"a tensor that ends in the sizes {list(normalized_shape)}", x.spec)
    for size, expected in zip(shape, normalized_shape, strict=True):
        check(x.builder, equal(size, expected), "expected a tensor that ends in 'normalized_shape'")
    return shape


@rule("layer_norm", ResultLayout.DENSE)
def layer_norm(
    x: Tracer,
    normalized_shape: Sequence[Extent],
    weight: Tracer | None = None,
    bias: Tracer | None = None,
    eps: float = 1e-5,
) -> Tracer:
    wide, axis = _in_type_of(x, weight), x.rank - len(normalized_shape)
    affine = _affine(wide, _trailing(x, normalized_shape), weight, bias)
    y = op(ge.LayerNorm, wide, *affine, begin_norm_axis=axis, begin_params_axis=axis, epsilon=eps)
    return y.to(x.dtype)


rule("native_layer_norm", ResultLayout.DENSE)(with_absent(layer_norm, *_STATISTICS))


@rule("rms_norm", ResultLayout.UNKNOWN)
def _rms_norm(
    x: Tracer,
    normalized_shape: Sequence[Extent],
    weight: Tracer | None = None,
    eps: float | None = None,
) -> Tracer:
    wide = _in_type_of(x, weight)
    gamma, _ = _affine(wide, _trailing(x, normalized_shape), weight, None)
    least = 2.0**-52 if x.dtype is DType.F64 else 2.0**-23
    return op(ge.RmsNorm, wide, gamma, epsilon=least if eps is None else eps).to(x.dtype)
