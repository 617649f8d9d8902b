"""Activations, softmax, and dropout, which does nothing outside training."""

from __future__ import annotations

from math import inf
from typing import Any

from ge_mlir.building.values import Tracer, equal, op, where
from ge_mlir.dialects import ge
from ge_mlir.formats.torch.memory import SAME, Alias
from ge_mlir.formats.torch.moves import along, filled, reshaped
from ge_mlir.formats.torch.rules.arithmetic import clamp, scaled
from ge_mlir.formats.torch.table import ResultLayout, rule
from ge_mlir.support.errors import GeError, require
from ge_mlir.tensors.dtypes import DType

TRAINING = (
    "the model is in training mode; call .eval() on it before you trace, script, export or "
    "compile it"
)

_PLAIN: dict[str, type[ge.GeOp]] = {
    "relu": ge.Relu,
    "relu6": ge.Relu6,
    "silu": ge.Swish,
    "mish": ge.Mish,
    "hardswish": ge.HardSwish,
    "hardsigmoid": ge.HardSigmoid,
}


def _plain(name: str, cls: type[ge.GeOp]) -> None:
    @rule(name)
    def _(x: Tracer) -> Tracer:
        return op(cls, x)


for _name, _cls in _PLAIN.items():
    _plain(_name, _cls)


@rule("gelu")
def _gelu(x: Tracer, approximate: str = "none") -> Tracer:
    require(approximate in ("none", "tanh"), "the approximation 'none' or 'tanh'", approximate)
    return op(ge.Gelu if approximate == "tanh" else ge.GeluV2, x)


@rule("leaky_relu")
def _leaky_relu(x: Tracer, negative_slope: float = 0.01) -> Tracer:
    if x.dtype is DType.F64:  # an attribute has only 32 bits
        return where(x < 0, x * negative_slope, x)
    return op(ge.LeakyRelu, x, negative_slope=negative_slope)


@rule("elu")
def _elu(x: Tracer, alpha: float = 1, scale: float = 1, input_scale: float = 1) -> Tracer:
    return op(ge.Elu, x, alpha=alpha, scale=scale, input_scale=input_scale)


@rule("hardtanh")
def _hardtanh(x: Tracer, min_val: float = -1, max_val: float = 1) -> Tracer:
    if (min_val, max_val) == (0, 6):
        return op(ge.Relu6, x)
    return clamp(x, x.constant(min_val), x.constant(max_val))


@rule("prelu")
def _prelu(x: Tracer, weight: Tracer) -> Tracer:
    is_shared = weight.spec.size == 1
    return op(ge.PRelu, x, reshaped(weight, []) if is_shared else along(weight, 1, x.rank))


@rule("softplus")
def _softplus(x: Tracer, beta: float = 1, threshold: float = 20) -> Tracer:
    wide = x.widened()
    inner = scaled(wide, beta)
    # Below a high threshold, torch's own exp() overflows.
    y = op(ge.Softplus, inner) if threshold < 88 else op(ge.Log1p, op(ge.Exp, inner))
    return where(inner > threshold, wide, y if beta == 1 else y / beta).to(x.dtype)


@rule("log_sigmoid")
def _log_sigmoid(x: Tracer) -> Tracer:
    return -op(ge.Softplus, -x)


def _over_axis(cls: type[ge.GeOp], x: Tracer, dim: int) -> Tracer:
    if x.rank == 0:
        return reshaped(_over_axis(cls, reshaped(x, [1]), dim), [])
    return op(cls, x, axes=[x.axis(dim)])


@rule("softmax _softmax", ResultLayout.DENSE)
def softmax(x: Tracer, dim: int, dtype: DType | None = None, half_to_float: bool = False) -> Tracer:
    return _over_axis(ge.SoftmaxV2, x.widened() if half_to_float else x.to(dtype), dim)


@rule("log_softmax _log_softmax", ResultLayout.DENSE)
def _log_softmax(
    x: Tracer, dim: int, dtype: DType | None = None, half_to_float: bool = False
) -> Tracer:
    return _over_axis(ge.LogSoftmaxV2, x.widened() if half_to_float else x.to(dtype), dim)


def is_masked_out(scores: Tracer, dim: int) -> Tracer:
    """Whether each row holds nothing but -inf."""
    axes = [scores.axis(dim)] if scores.rank else []
    return equal(op(ge.ReduceMax, scores, axes, keep_dims=True), -inf)


@rule("_safe_softmax", ResultLayout.DENSE)
def _safe_softmax(x: Tracer, dim: int, dtype: DType | None = None) -> Tracer:
    return where(is_masked_out(x, dim), 0, softmax(x, dim, dtype))


def refuse_training(is_training: object) -> None:
    if is_training:
        raise GeError(TRAINING)


@rule("dropout feature_dropout alpha_dropout feature_alpha_dropout")
def _dropout(x: Tracer, p: float, train: bool) -> Alias:
    refuse_training(train and p)
    return SAME


@rule("native_dropout")
def _native_dropout(x: Tracer, p: float, train: bool | None) -> list[Any]:
    refuse_training(train is not False and p)
    return [x, filled(x.constant(True, DType.BOOL), x.shape)]
