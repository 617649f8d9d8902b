"""Normalisations by channel, or along one axis."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod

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
from ge_mlir.dialects.ge.reduction import moments_of
from ge_mlir.support.errors import require
from ge_mlir.support.lazy import Array, np
from ge_mlir.tensors.conditions import differ
from ge_mlir.tensors.dtypes import DTypes
from ge_mlir.tensors.shapes import Shape, Spec, normal_axis
from ge_mlir.tensors.symbolic import Dim, unknown_size


def channel_axis(data_format: str, rank: int) -> int:
    """NCHW puts the channels second and NHWC last, at any rank."""
    return 1 if data_format.startswith("NC") or data_format == "ND" else rank - 1


def _channels(x: Spec, data_format: str) -> Dim:
    if x.shape is None:
        return unknown_size()
    require(len(x.shape) >= 2, "'x' to have rank 2 or more", x)
    return x.shape[channel_axis(data_format, len(x.shape))]


def _check_per_channel(op: GeOp, channels: Dim, parameters: Sequence[Spec | None]) -> None:
    for port, spec in zip(op.prototype.inputs[1:], parameters, strict=True):
        if spec is not None:
            fits = not differ(spec.dims(1, port.name)[0], channels)
            require(fits, f"'{port.name}' to have one element per channel, {channels}", spec)


class BatchNormLike(GeOp):
    """Either batch normalisation. The operands are x, scale, offset, mean and variance."""

    kind = FusionKind.BROADCAST

    x = operand(DTypes.FLOAT)
    scale = operand(DTypes.FLOAT)
    offset = operand(DTypes.FLOAT)
    mean = optional_operand(DTypes.FLOAT)
    variance = optional_operand(DTypes.FLOAT)
    y = result()
    epsilon = attr(FLOAT, 1e-4)
    data_format = attr(STRING, "NHWC", choices=("NCHW", "NHWC"))

    @property
    def trains(self) -> bool:
        """Whether the statistics are those of x itself."""
        return False

    @property
    def is_affine(self) -> bool:
        """Whether all that the op does is to scale and shift each channel."""
        return not self.trains and not any(r.first_use for r in self.results[1:])

    def infer(self, x: Spec, *parameters: Spec | None) -> list[Spec]:
        channels = _channels(x, self.data_format)
        for name, spec in zip(("mean", "variance"), parameters[2:], strict=True):
            require(spec or self.trains, f"'{name}' unless 'is_training' is set", "none")
        _check_per_channel(self, channels, parameters)
        statistic = (parameters[0] or x).with_shape((channels,))
        return [x.with_shape(x.shape), *[statistic] * (len(self.prototype.outputs) - 1)]

    def evaluate(
        self, x: Array, scale: Array, offset: Array, mean: Array, variance: Array
    ) -> list[Array]:
        axis = channel_axis(self.data_format, x.ndim)
        x = np.moveaxis(x, axis, -1)
        if self.trains:
            others = tuple(range(x.ndim - 1))
            mean, variance = (moment.ravel() for moment in moments_of(x, others))
        y = (x - mean) * (scale / np.sqrt(variance + self.epsilon)) + offset
        return [np.moveaxis(y, -1, axis), mean, variance, mean, variance, np.zeros_like(mean)]


class BatchNorm(BatchNormLike):
    """(x - mean) / sqrt(variance + epsilon) * scale + offset, per channel.

    With `is_training`, the mean and variance are those of x itself, and the running ones are not
    updated. The optional results repeat the statistics that were used.
    """

    name = "ge.BatchNorm"

    batch_mean = optional_result()
    batch_variance = optional_result()
    reserve_space_1 = optional_result()
    reserve_space_2 = optional_result()
    reserve_space_3 = optional_result()
    is_training = attr(BOOL, True)
    exponential_avg_factor = attr(FLOAT, 1.0)

    @property
    def trains(self) -> bool:
        return self.is_training


class BNInfer(BatchNormLike):
    """BatchNorm with the given statistics."""

    name = "ge.BNInfer"

    mean = operand(DTypes.FLOAT)
    variance = operand(DTypes.FLOAT)
    epsilon = attr(FLOAT)
    data_format = attr(STRING, "NCHW", choices=("NCHW", "NHWC"), extension=True)


class GroupNormLike(GeOp):
    """Normalises each group of channels of each item, and then scales and shifts each channel."""

    kind = FusionKind.REDUCTION

    x = operand(DTypes.FLOAT)
    gamma = operand(DTypes.FLOAT)
    beta = operand(DTypes.FLOAT)
    y = result()
    mean = optional_result()
    variance = optional_result()

    @property
    def layout(self) -> str:
        return self.prototype.attrs["data_format"].read(self)

    def _specs(self, x: Spec, parameters: Sequence[Spec], statistic: Shape | None) -> list[Spec]:
        _check_per_channel(self, _channels(x, self.layout), parameters)
        return [x.with_shape(x.shape), *[x.with_shape(statistic)] * 2]

    def _normalised(
        self, x: Array, gamma: Array, beta: Array, groups: int, epsilon: float
    ) -> list[Array]:
        axis = channel_axis(self.layout, x.ndim)
        x = np.moveaxis(x, axis, 1)
        rows = x.reshape(len(x), groups, prod(x.shape[1:]) // (groups or 1))
        mean, variance = moments_of(rows, (-1,))
        unit = ((rows - mean) / np.sqrt(variance + epsilon)).reshape(x.shape)
        y = np.moveaxis(np.moveaxis(unit, 1, -1) * gamma + beta, -1, axis)
        return [y, mean[..., 0], variance[..., 0]]


class GroupNorm(GroupNormLike):
    """Normalises each of `num_groups` groups of channels. The statistics are batch by groups."""

    name = "ge.GroupNorm"

    num_groups = attr(INT)
    data_format = attr(STRING, "NCHW", choices=("NCHW", "NHWC"))
    eps = attr(FLOAT, 0.0001)
    is_training = attr(BOOL, True)

    def infer(self, x: Spec, *parameters: Spec) -> list[Spec]:
        channels, groups = _channels(x, self.layout), self.num_groups
        fits = groups > 0 and not differ(channels // groups * groups, channels)
        require(fits, f"'num_groups' to divide the {channels} channels", groups)
        return self._specs(x, parameters, (x.shape[0] if x.shape else unknown_size(), groups))

    def evaluate(self, x: Array, gamma: Array, beta: Array) -> list[Array]:
        return self._normalised(x, gamma, beta, self.num_groups, self.eps)


class InstanceNorm(GroupNormLike):
    """Normalises each channel of each item. The statistics keep the other axes with size 1."""

    name = "ge.InstanceNorm"

    data_format = attr(STRING, "NDHWC", choices=("NCHW", "NHWC", "NCDHW", "NDHWC", "ND"))
    epsilon = attr(FLOAT, 1e-6)

    def infer(self, x: Spec, *parameters: Spec) -> list[Spec]:
        kept = (0, channel_axis(self.layout, x.rank or 0))
        shape = x.shape and tuple(d if axis in kept else 1 for axis, d in enumerate(x.shape))
        return self._specs(x, parameters, shape)

    def evaluate(self, x: Array, gamma: Array, beta: Array) -> list[Array]:
        y, *statistics = self._normalised(x, gamma, beta, len(gamma), self.epsilon)
        shape = self.infer(*map(Spec.of_array, (x, gamma, beta)))[1].static_shape
        return [y, *(statistic.reshape(shape) for statistic in statistics)]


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


class LpNormalization(GeOp):
    """x divided by its 1-norm or its 2-norm along an axis; 0 where that norm is."""

    name = "ge.LpNormalization"
    kind = FusionKind.REDUCTION
    extension = True

    x = operand(DTypes.FLOAT)
    y = result()
    axis = attr(INT, -1)
    p = attr(INT, 2, choices=(1, 2))

    def infer(self, x: Spec) -> Spec:
        if x.rank is not None:
            normal_axis(self.axis, x.rank)
        return x

    def evaluate(self, x: Array) -> Array:
        norm = np.linalg.norm(x, self.p, self.axis, keepdims=True)
        return np.where(norm == 0, 0, x / norm)
