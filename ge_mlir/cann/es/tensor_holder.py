"""A tensor of a graph that is being built."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Self

from xdsl.ir import SSAValue

from ge_mlir.cann.errors import GraphError, expect
from ge_mlir.cann.es.tensor_like import TensorLike
from ge_mlir.cann.graph import DataType, Format, Node, TensorDesc
from ge_mlir.cann.graph.node import node_of
from ge_mlir.cann.graph.tensor_desc import describe_type, type_for
from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.base import set_type
from ge_mlir.dialects.ge.opaque import Opaque
from ge_mlir.graph_view.ports import Data

if TYPE_CHECKING:
    from ge_mlir.cann.es.graph_builder import GraphBuilder

__all__ = ["TensorHolder"]


class TensorHolder:
    """One output of a node. `+ - * /` make Add, Sub, Mul and Div."""

    _builder: GraphBuilder
    _value: SSAValue

    def __init__(self) -> None:
        raise GraphError("a TensorHolder cannot be made directly; use a GraphBuilder")

    @property
    def name(self) -> str:
        """The name of the producer."""
        return self._get_node_snapshot().name

    def __repr__(self) -> str:
        return f"TensorHolder(name={self.name!r})"

    def get_owner_builder(self) -> GraphBuilder:
        return self._builder

    def _get_node_snapshot(self) -> Node:
        """A live view of the producer. It is private in GE too, but GE's samples call it."""
        net = self._builder._net
        return node_of(net, net.producer(self._value)[0])

    @property
    def _port(self) -> int:
        return self._builder._net.producer(self._value)[1]

    def set_data_type(self, data_type: DataType) -> Self:
        return self._edit(lambda desc: desc.set_data_type(data_type))

    def set_format(self, format: Format) -> Self:
        return self._edit(lambda desc: desc.set_format(format).set_origin_format(format))

    def set_shape(self, shape: Sequence[int]) -> Self:
        expect(shape, (list, tuple), "shape")
        self._edit(lambda desc: desc.set_shape(shape).set_origin_shape(shape))
        if isinstance(self._get_node_snapshot()._op, Data | Opaque):  # here [] means a scalar
            set_type(self._value, type_for(describe_type(self._value.type).data_type, shape))
        return self

    def _edit(self, change: Callable[[TensorDesc], TensorDesc]) -> Self:
        self._builder._check_usable()
        node = self._get_node_snapshot()
        node.update_output_desc(self._port, change(node.get_output_desc(self._port)))
        return self

    def add(self, other: TensorLike) -> TensorHolder:
        return self._combine(ge.Add, self, other)

    def sub(self, other: TensorLike) -> TensorHolder:
        return self._combine(ge.Sub, self, other)

    def mul(self, other: TensorLike) -> TensorHolder:
        return self._combine(ge.Mul, self, other)

    def div(self, other: TensorLike) -> TensorHolder:
        return self._combine(ge.Div, self, other)

    # As in GE, `c + x` and `c * x` put x first.
    __add__ = __radd__ = add
    __mul__ = __rmul__ = mul
    __sub__ = sub
    __truediv__ = div

    def __rsub__(self, other: TensorLike) -> TensorHolder:
        return self._combine(ge.Sub, other, self)

    def __rtruediv__(self, other: TensorLike) -> TensorHolder:
        return self._combine(ge.Div, other, self)

    __array_ufunc__ = None  # or `array + x` would make an array of holders

    def _combine(self, cls: type[ge.GeOp], *operands: TensorLike) -> TensorHolder:
        builder = self._builder
        return builder._add(cls.untyped(*map(builder._operand, operands)))[0]


def holder_of(builder: GraphBuilder, value: SSAValue) -> TensorHolder:
    holder = TensorHolder.__new__(TensorHolder)
    holder._builder, holder._value = builder, value
    return holder
