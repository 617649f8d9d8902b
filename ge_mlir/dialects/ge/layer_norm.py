"""Normalisations over the trailing axes: GE's variants of layer and RMS normalisation."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import Any, ClassVar, NamedTuple

from ge_mlir.dialects.ge.base import FusionKind, GeOp
from ge_mlir.dialects.ge.fields import (
    BOOL,
    FLOAT,
    INT,
    attr,
    operand,
    optional_operand,
    optional_result,
    result,
)
from ge_mlir.dialects.ge.reduction import mean_of
from ge_mlir.support.errors import require
from ge_mlir.support.lazy import Array, np
from ge_mlir.tensors.conditions import differ
from ge_mlir.tensors.dtypes import DType, DTypes
from ge_mlir.tensors.shapes import Spec, broadcast, normal_axis, same_dtype


class NormPorts(NamedTuple):
    """The operands by role: as values, specs or arrays."""

    addends: list[Any]
    """What is normalised is their sum."""
    gamma: Any
    beta: Any


class LayerNormLike(GeOp):
    """(x - mean) / sqrt(variance + epsilon) * gamma + beta, over the axes from `first_axis` on.

    Unless `centres`, the mean is taken to be 0. The optional results are named for what they hold:
    `mean`, `variance`, `rstd` (1 / sqrt(variance + epsilon)) or `x`.
    """

    kind = FusionKind.REDUCTION
    centres: ClassVar[bool] = True

    y = result()

    @property
    def ports(self) -> NormPorts:
        return self._by_role(self.by_port(self.operands))

    @property
    def first_axis(self) -> int | None:
        """The first normalised axis, perhaps negative; None if it depends on an unknown rank."""
        return self._first_axis(*self.port_specs())

    @property
    def variance_epsilon(self) -> float:
        return self.prototype.attrs["epsilon"].read(self)

    def _by_role(self, items: Sequence[Any]) -> NormPorts:
        named = {port.name: item for port, item in zip(self.prototype.inputs, items, strict=True)}
        addends = [named[n] for n in ("x", "x1", "x2", "bias") if named.get(n) is not None]
        return NormPorts(addends, named["gamma"], named.get("beta"))

    def _first_axis(self, *specs: Any) -> int | None:
        gamma = self._by_role(specs).gamma
        require(gamma.rank != 0, "'gamma' to have rank 1 or more", gamma)
        return gamma.rank and -gamma.rank

    def _statistic_dtype(self, x: Spec) -> DType:
        return DType.F64 if x.dtype is DType.F64 else DType.F32

    def infer(self, *specs: Spec | None) -> list[Spec]:
        (addends, gamma, beta), axis = self._by_role(specs), self._first_axis(*specs)
        x = Spec(same_dtype(*addends), broadcast(*(spec.shape for spec in addends)))
        for name, spec in (("gamma", gamma), ("beta", beta)):
            fits = spec is None or x.agrees_with(x.with_shape(broadcast(x.shape, spec.shape)))
            require(fits, f"'{name}' to broadcast to {x}", spec)
        rows = None
        if x.shape is not None and axis is not None:
            axis = normal_axis(axis, len(x.shape))
            rows = (*x.shape[:axis], *[1] * (len(x.shape) - axis))
        statistic = Spec(self._statistic_dtype(x), rows)
        return [x if port.name in ("x", "y") else statistic for port in self.prototype.outputs]

    def evaluate(self, *arrays: Array | None) -> list[Array]:
        addends, gamma, beta = self._by_role(arrays)
        x = reduce(np.add, addends)
        first = self._first_axis(*(None if a is None else Spec.of_array(a) for a in arrays)) or 0
        axes = tuple(range(first % x.ndim, x.ndim))
        mean = mean_of(x, axes) if self.centres else 0
        variance = mean_of(np.square(x - mean), axes)
        rstd = 1 / np.sqrt(variance + self.variance_epsilon)
        y = (x - mean) * rstd * (1 if gamma is None else gamma)
        named = {"x": x, "y": y if beta is None else y + beta}
        named |= {"mean": mean, "variance": variance, "rstd": rstd}
        return [named[port.name] for port in self.prototype.outputs]


class _ByAxis(LayerNormLike):
    x = operand(DTypes.FLOAT)
    gamma = operand(DTypes.FLOAT)
    beta = operand(DTypes.FLOAT)
    mean = optional_result()
    begin_norm_axis = attr(INT, 0)
    begin_params_axis = attr(INT, 0)

    def _first_axis(self, *specs: Any) -> int:
        return self.begin_norm_axis

    def _statistic_dtype(self, x: Spec) -> DType:
        return x.dtype


class LayerNorm(_ByAxis):
    """(x - mean) / sqrt(variance + epsilon) * gamma + beta, over the axes from `begin_norm_axis`.

    `gamma` and `beta` are broadcast to x, so `begin_params_axis` makes no difference.
    """

    name = "ge.LayerNorm"

    variance = optional_result()
    epsilon = attr(FLOAT, 1e-7)


class LayerNormV3(_ByAxis):
    """LayerNorm, with 1 / sqrt(variance + epsilon) as its third result."""

    name = "ge.LayerNormV3"

    rstd = optional_result()
    epsilon = attr(FLOAT, 1e-5)


class LayerNormV4(LayerNormLike):
    """LayerNormV3 over as many trailing axes as `normalized_shape` has entries."""

    name = "ge.LayerNormV4"

    x = operand(DTypes.FLOAT)
    normalized_shape = operand(DTypes.INDEX, structural=True)
    gamma = optional_operand(DTypes.FLOAT)
    beta = optional_operand(DTypes.FLOAT)
    mean = optional_result()
    rstd = optional_result()
    epsilon = attr(FLOAT, 1e-5)

    def _first_axis(self, x: Spec, shape: Spec, *_: Any) -> int | None:
        sizes = shape.elements()
        if sizes is None:
            return None
        fits = sizes and not any(map(differ, sizes[::-1], (x.shape or ())[::-1]))
        require(fits, f"'normalized_shape' to be the last sizes of {x}", list(sizes))
        return -len(sizes)


class AddLayerNorm(LayerNormLike):
    """LayerNormV3 of x = x1 + x2 + bias, over as many trailing axes as `gamma` has."""

    name = "ge.AddLayerNorm"

    x1 = operand(DTypes.FLOAT)
    x2 = operand(DTypes.FLOAT)
    gamma = operand(DTypes.FLOAT)
    beta = operand(DTypes.FLOAT)
    bias = optional_operand(DTypes.FLOAT)
    mean = optional_result()
    rstd = optional_result()
    x = optional_result()
    epsilon = attr(FLOAT, 1e-5)
    additional_output = attr(BOOL, False)


class RmsNorm(LayerNormLike):
    """x / sqrt(mean(x²) + epsilon) * gamma, over as many trailing axes as `gamma` has."""

    name = "ge.RmsNorm"
    centres = False

    x = operand(DTypes.FLOAT)
    gamma = operand(DTypes.FLOAT)
    rstd = optional_result()
    epsilon = attr(FLOAT, 1e-6)


class AddRmsNorm(LayerNormLike):
    """RmsNorm of x = x1 + x2."""

    name = "ge.AddRmsNorm"
    centres = False

    x1 = operand(DTypes.FLOAT)
    x2 = operand(DTypes.FLOAT)
    gamma = operand(DTypes.FLOAT)
    rstd = optional_result()
    x = optional_result()
    epsilon = attr(FLOAT, 1e-6)
