"""GE's four concatenation ops, which differ in where they keep the axis."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Self

from xdsl.ir import SSAValue

from ge_mlir.dialects.ge.base import FusionKind, GeOp, spec_of
from ge_mlir.dialects.ge.elementwise import check_input_count
from ge_mlir.dialects.ge.fields import INT, attr, operand, optional_attr, result, variadic_operand
from ge_mlir.support.errors import GeError, require
from ge_mlir.support.lazy import Array, np
from ge_mlir.tensors.conditions import differ
from ge_mlir.tensors.dtypes import DTypes
from ge_mlir.tensors.shapes import (
    MAX_TRACKED_VALUES,
    Spec,
    better_dim,
    normal_axis,
    same_dtype,
    scalar_int,
    unknown_shape,
)
from ge_mlir.tensors.symbolic import Dim, product, unknown_size


class ConcatLike(GeOp):
    """Any concatenation. Passes use `inputs` and `axis`, and so handle every variant."""

    kind = FusionKind.INJECTIVE

    y = result()
    N = optional_attr(INT)

    @property
    def inputs(self) -> tuple[SSAValue, ...]:
        return self._split(self.by_port(self.operands))[0]

    @property
    def axis(self) -> int | None:
        """The axis as it is written, so perhaps negative; None if it is not a constant."""
        axis = self._split(self.by_port(self.operands))[1]
        return axis if isinstance(axis, int) else scalar_int(spec_of(axis), "concat_dim")

    def with_inputs(self, inputs: Sequence[SSAValue]) -> Self:
        """The same concatenation of other tensors."""
        count = None if self.N is None else len(inputs)
        return self.with_operands(*self._ports_with(inputs), N=count)

    def set_inputs(self, inputs: Sequence[SSAValue]) -> None:
        """Put other tensors of the same types in place of the inputs, in linear time."""
        ports = self._ports_with(inputs)
        self.operands = [v for port in ports for v in (port if port is inputs else [port])]

    def _ports_with(self, inputs: Sequence[SSAValue]) -> list[Any]:
        return [inputs if isinstance(p, tuple) else p for p in self.by_port(self.operands)]

    def _split(self, ports: Sequence[Any]) -> tuple[Any, Any]:
        """The inputs and the axis among the ports' arguments."""
        if len(ports) == 1:
            return ports[0], self.prototype.attrs["concat_dim"].read(self)
        return (ports[0], ports[1]) if isinstance(ports[0], tuple) else (ports[1], ports[0])

    def infer(self, *ports: Any) -> Spec:
        inputs, axis = self._split(ports)
        check_input_count(self.N, len(inputs))
        dtype = same_dtype(*inputs)
        if isinstance(axis, Spec):
            axis = scalar_int(axis, "concat_dim")
        ranked = [spec for spec in inputs if spec.shape is not None]
        if not ranked:
            return Spec(dtype, None)
        first = ranked[0]
        for spec in ranked:
            if spec.rank != first.rank:
                raise GeError(f"expected inputs of one rank, found {first} and {spec}")
        require(first.rank, "inputs of rank 1 or more", first)
        if axis is None:
            return Spec(dtype, unknown_shape(first.rank))
        axis = normal_axis(axis, first.rank)
        shape = _joined_shape(ranked, axis)
        if len(ranked) < len(inputs):
            shape[axis] = unknown_size()
        return Spec(dtype, tuple(shape), _joined_values(inputs, shape, axis))

    def evaluate(self, *ports: Any) -> Array:
        inputs, axis = self._split(ports)
        return np.concatenate(inputs, np.asarray(axis).item())


def _joined_shape(inputs: Sequence[Spec], axis: int) -> list[Dim]:
    shape = list(inputs[0].shape or ())
    for spec in inputs[1:]:
        for index, dim in enumerate(spec.shape or ()):
            if index == axis:
                shape[index] += dim
            elif differ(shape[index], dim):
                raise GeError(
                    f"expected every input to have size {shape[index]} on axis {index}, "
                    f"found {spec}"
                )
            else:
                shape[index] = better_dim(shape[index], dim)
    return shape


def _joined_values(inputs: Sequence[Spec], shape: list[Dim], axis: int) -> tuple[Dim, ...] | None:
    size = product(shape)
    if not isinstance(size, int) or size > MAX_TRACKED_VALUES or product(shape[:axis]) != 1:
        return None
    if all(spec.values is None for spec in inputs) or not all(s.is_static for s in inputs):
        return None
    return tuple(value for spec in inputs for value in spec.elements() or ())


class Concat(ConcatLike):
    """Joins `x` along an axis, which is the first operand."""

    name = "ge.Concat"

    concat_dim = operand(DTypes.INDEX, structural=True)
    x = variadic_operand()


class ConcatV2(ConcatLike):
    """Joins `x` along an axis, which is the last operand."""

    name = "ge.ConcatV2"

    x = variadic_operand()
    concat_dim = operand(DTypes.INDEX, structural=True)


class _AxisAttribute(GeOp):
    concat_dim = attr(INT)


class _ConcatByAttribute(ConcatLike, _AxisAttribute):  # so that `concat_dim` precedes `N`
    x = variadic_operand()


class ConcatD(_ConcatByAttribute):
    """Joins `x` along an axis, which is an attribute."""

    name = "ge.ConcatD"


class ConcatV2D(_ConcatByAttribute):
    """The same as ConcatD, under the name that older releases of GE use."""

    name = "ge.ConcatV2D"
