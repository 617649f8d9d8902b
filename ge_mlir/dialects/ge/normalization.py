"""Normalisations."""

from __future__ import annotations

from ge_mlir.dialects.ge.base import FusionKind, GeOp
from ge_mlir.dialects.ge.fields import (
    BOOL,
    FLOAT,
    INT,
    STRING,
    attr,
    operand,
    optional_operand,
    optional_result,
    result,
)
from ge_mlir.support.dtypes import DTypes
from ge_mlir.support.errors import require
from ge_mlir.support.lazy import Array, np
from ge_mlir.support.shapes import Spec
from ge_mlir.support.symbolic import Dim, differ, unknown_size


def channel_axis(data_format: str, rank: int) -> int:
    """NCHW puts the channels second and NHWC last, at any rank."""
    return 1 if data_format == "NCHW" else rank - 1


def _channels(x: Spec, data_format: str) -> Dim:
    if x.shape is None:
        return unknown_size()
    require(len(x.shape) >= 2, "'x' to have rank 2 or more", x)
    return x.shape[channel_axis(data_format, len(x.shape))]


class BatchNorm(GeOp):
    """(x - mean) / sqrt(variance + epsilon) * scale + offset, per channel.

    With `is_training`, the mean and variance are those of x itself, and the running ones are not
    updated. The optional results repeat the statistics that were used.
    """

    name = "ge.BatchNorm"
    kind = FusionKind.BROADCAST

    x = operand(DTypes.FLOAT)
    scale = operand(DTypes.FLOAT)
    offset = operand(DTypes.FLOAT)
    mean = optional_operand(DTypes.FLOAT)
    variance = optional_operand(DTypes.FLOAT)
    y = result()
    batch_mean = optional_result()
    batch_variance = optional_result()
    reserve_space_1 = optional_result()
    reserve_space_2 = optional_result()
    reserve_space_3 = optional_result()
    epsilon = attr(FLOAT, 1e-4)
    data_format = attr(STRING, "NHWC", choices=("NCHW", "NHWC"))
    is_training = attr(BOOL, True)
    exponential_avg_factor = attr(FLOAT, 1.0)

    @property
    def is_affine(self) -> bool:
        """Whether all that the op does is to scale and shift each channel."""
        return not self.is_training and not any(r.first_use for r in self.results[1:])

    def infer(self, x: Spec, *parameters: Spec | None) -> list[Spec]:
        channels = _channels(x, self.data_format)
        for port, spec in zip(self.prototype.inputs[1:], parameters, strict=True):
            if spec is None:
                require(self.is_training, f"'{port.name}' unless 'is_training' is set", "none")
            else:
                fits = not differ(spec.dims(1, port.name)[0], channels)
                require(fits, f"'{port.name}' to have one element per channel, {channels}", spec)
        statistic = (parameters[0] or x).with_shape((channels,))
        return [x.with_shape(x.shape), *[statistic] * 5]

    def evaluate(
        self, x: Array, scale: Array, offset: Array, mean: Array, variance: Array
    ) -> list[Array]:
        axis = channel_axis(self.data_format, x.ndim)
        x = np.moveaxis(x, axis, -1)
        if self.is_training:
            others = tuple(range(x.ndim - 1))
            mean, variance = x.mean(others), x.var(others)
        y = (x - mean) * (scale / np.sqrt(variance + self.epsilon)) + offset
        return [np.moveaxis(y, -1, axis), mean, variance, mean, variance, np.zeros_like(mean)]


class LRN(GeOp):
    """x / (bias + alpha * s) ** beta, where s sums x² over the channels within `depth_radius`."""

    name = "ge.LRN"
    kind = FusionKind.REDUCTION

    x = operand(DTypes.FLOAT)
    y = result()
    depth_radius = attr(INT, 5)
    bias = attr(FLOAT, 1.0)
    alpha = attr(FLOAT, 1.0)
    beta = attr(FLOAT, 0.5)
    norm_region = attr(STRING, "ACROSS_CHANNELS", choices=("ACROSS_CHANNELS",))
    data_format = attr(STRING, "NCHW", choices=("NCHW", "NHWC"), extension=True)

    def infer(self, x: Spec) -> Spec:
        _channels(x, self.data_format)
        require(self.depth_radius >= 0, "a 'depth_radius' of 0 or more", self.depth_radius)
        return x.with_shape(x.shape)

    def evaluate(self, x: Array) -> Array:
        axis = channel_axis(self.data_format, x.ndim)
        x = np.moveaxis(x, axis, -1)
        channels = x.shape[-1]
        radius = min(self.depth_radius, channels)
        squares = np.pad(x * x, [(0, 0)] * (x.ndim - 1) + [(radius, radius)])
        total = sum(squares[..., start : start + channels] for start in range(2 * radius + 1))
        return np.moveaxis(x / (self.bias + self.alpha * total) ** self.beta, -1, axis)
