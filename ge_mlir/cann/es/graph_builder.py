"""Building a graph. Nothing is inferred while it is built: its ops are untyped."""

from __future__ import annotations

from bisect import bisect
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from enum import Enum
from math import prod
from typing import Any

from xdsl.ir import Operation, SSAValue

from ge_mlir.cann.errors import GraphError, Handle, expect, expect_list
from ge_mlir.cann.es.tensor_holder import TensorHolder, holder_of
from ge_mlir.cann.es.tensor_like import TensorLike, flatten
from ge_mlir.cann.graph import DataType, Format, Graph, Shape, TensorDesc
from ge_mlir.cann.graph.descriptors import format_at
from ge_mlir.cann.graph.graph import graph_of
from ge_mlir.cann.graph.node import node_of
from ge_mlir.cann.graph.tensor import pack
from ge_mlir.cann.graph.tensor_desc import type_for
from ge_mlir.dialects.ge import Const
from ge_mlir.dialects.ge.fields import STRING
from ge_mlir.dialects.ge.opaque import Opaque
from ge_mlir.graph_view.enums import layout_name
from ge_mlir.graph_view.layouts import FORMAT, ORIGIN_FORMAT, NodePort, layout_ports, set_formats
from ge_mlir.graph_view.net import Net
from ge_mlir.graph_view.ports import GE_DOMAIN, INPUT_TYPE, node_type
from ge_mlir.support.errors import counted
from ge_mlir.tensors.dtypes import DType

__all__ = ["GraphBuilder", "InputType", "attr_scope", "control_dependency_scope"]

_scope_attrs: ContextVar[Mapping[str, Any] | None] = ContextVar("attrs", default=None)
_scope_sources: ContextVar[Sequence[TensorHolder]] = ContextVar("sources", default=())


class InputType(Enum):
    DATA = "Data"
    REF_DATA = "RefData"
    AIPP_DATA = "AippData"
    ANY_DATA = "AnyData"


@contextmanager
def attr_scope(attrs: dict[str, Any]) -> Iterator[None]:
    """Give these attributes to every op that is built inside the block."""
    expect(attrs, dict, "attrs")
    token = _scope_attrs.set({**(_scope_attrs.get() or {}), **attrs})
    try:
        yield
    finally:
        _scope_attrs.reset(token)


@contextmanager
def control_dependency_scope(tensors: list[TensorHolder]) -> Iterator[None]:
    """Give every op built inside the block a control edge from each tensor's producer."""
    expect_list(tensors, TensorHolder, "tensors")
    token = _scope_sources.set([*_scope_sources.get(), *tensors])
    try:
        yield
    finally:
        _scope_sources.reset(token)


def _const_maker(dtype: DType) -> Callable[..., TensorHolder]:
    def create(self: GraphBuilder, value: Any, shape: Sequence[int] | None = None) -> TensorHolder:
        expect(value, (int, float, list), "value")
        values, own_shape = (value, [len(value)]) if isinstance(value, list) else ([value], [])
        return self._constant(values, own_shape if shape is None else Shape(shape), dtype)

    return create


def _scalar_maker(dtype: DType) -> Callable[..., TensorHolder]:
    def create(self: GraphBuilder, value: float) -> TensorHolder:
        expect(value, (int, float) if dtype.is_float else int, "value")
        return self._constant([value], [], dtype)

    return create


def _attr_setters(kind: type) -> tuple[Callable[..., None], ...]:
    """The methods that set an attribute of this kind on the graph, a node and a tensor."""

    def on_graph(self: GraphBuilder, attr_name: str, value: Any) -> None:
        self._check_usable()
        expect(value, kind, "value")
        graph_of(self._net).set_attr(attr_name, value)

    def on_node(self: GraphBuilder, tensor: TensorHolder, attr_name: str, value: Any) -> None:
        expect(value, kind, "value")
        self._own(tensor)._get_node_snapshot().set_attr(attr_name, value)

    def on_tensor(self: GraphBuilder, tensor: TensorHolder, attr_name: str, value: Any) -> None:
        expect(value, kind, "value")
        self._own(tensor)._get_node_snapshot().set_output_attr(attr_name, tensor._port, value)

    return on_graph, on_node, on_tensor


class GraphBuilder(Handle):
    """Builds one graph. It cannot be used after `build_and_reset`."""

    def __init__(self, name: str | None = None) -> None:
        name = "graph" if name is None else name
        expect(name, str, "name")
        self._net = Net.draft(name)
        self._input_indexes: list[int] = []
        self._outputs: dict[int, SSAValue] = {}
        self._made = 0
        self._is_spent = False

    @property
    def name(self) -> str:
        return self._net.name

    def create_input(
        self,
        index: int,
        *,
        name: str | None = None,
        type_str: InputType = InputType.DATA,
        data_type: DataType = DataType.DT_FLOAT,
        format: Format = Format.FORMAT_ND,
        shape: Sequence[int] | None = None,
    ) -> TensorHolder:
        """Add an input. Without a shape, it takes that of the tensor that it is given."""
        self._check_usable()
        expect(index, int, "index")
        name = f"input_{index}" if name is None else name
        expect(name, str, "name")
        expect(type_str, InputType, "type_str")
        desc = TensorDesc(shape, format, data_type)
        position = bisect(self._input_indexes, index)
        if index < 0 or self._input_indexes[position - 1 : position] == [index]:
            raise GraphError(
                f"expected an input index that is not negative or taken, found {index}"
            )
        data = self._net.add_input(type_for(data_type, shape), name, position)
        self._input_indexes.insert(position, index)
        if type_str is not InputType.DATA:
            data.attributes[INPUT_TYPE] = STRING.encode(type_str.value)
        self._net.descriptors[data][NodePort(False, 0)] = desc
        set_formats(data, NodePort(False, 0), layout_name(format), layout_name(format))
        return holder_of(self, data.argument)

    def create_inputs(self, num: int, start_index: int = 0) -> list[TensorHolder]:
        if not isinstance(num, int) or num < 1:
            raise TypeError(f"expected 'num' to be a positive integer, found {num!r}")
        expect(start_index, int, "start_index")
        return [self.create_input(start_index + offset) for offset in range(num)]

    create_const_float, create_scalar_float = _const_maker(DType.F32), _scalar_maker(DType.F32)
    create_const_int32, create_scalar_int32 = _const_maker(DType.I32), _scalar_maker(DType.I32)
    create_const_int64, create_scalar_int64 = _const_maker(DType.I64), _scalar_maker(DType.I64)
    create_const_uint32, create_scalar_uint32 = _const_maker(DType.U32), _scalar_maker(DType.U32)
    create_const_uint64, create_scalar_uint64 = _const_maker(DType.U64), _scalar_maker(DType.U64)

    def create_vector_int64(self, value: list[int]) -> TensorHolder:
        expect_list(value, int, "value")
        return self._constant(value, [len(value)], DType.I64)

    def create_variable(self, index: int, name: str) -> TensorHolder:
        """Add a Variable, as an opaque node: it can be matched and saved, but not run."""
        expect(index, int, "index")
        expect(name, str, "name")
        types = [type_for(DataType.DT_FLOAT, None)]
        (variable,) = self._add(Opaque.typed(types, [], type="Variable", domain=GE_DOMAIN), name)
        variable._get_node_snapshot().set_attr("index", index)
        return variable

    set_graph_attr_int64, set_node_attr_int64, set_tensor_attr_int64 = _attr_setters(int)
    set_graph_attr_string, set_node_attr_string, set_tensor_attr_string = _attr_setters(str)
    set_graph_attr_bool, set_node_attr_bool, set_tensor_attr_bool = _attr_setters(bool)

    def add_control_dependency(
        self, dst_tensor: TensorHolder, src_tensors: list[TensorHolder]
    ) -> None:
        expect_list(src_tensors, TensorHolder, "src_tensors")
        target, *sources = (self._own(t)._get_node_snapshot() for t in (dst_tensor, *src_tensors))
        for source in sources:
            graph_of(self._net).add_control_edge(source, target)

    def set_graph_output(self, tensor: TensorHolder, output_index: int) -> None:
        expect(output_index, int, "output_index")
        value = self._own(tensor)._value
        if self._outputs.setdefault(output_index, value) is not value:
            raise GraphError(f"output {output_index} of the graph '{self.name}' is already set")

    def build_and_reset(self, outputs: list[TensorHolder] | None = None) -> Graph:
        self._check_usable()
        if outputs is not None:
            expect_list(outputs, TensorHolder, "outputs")
            for index, tensor in enumerate(outputs):
                self.set_graph_output(tensor, index)
        indexes = sorted(self._outputs)
        if indexes != list(range(len(indexes))):
            raise GraphError(f"expected output indexes from 0 without gaps, found {indexes}")
        net = self._net
        net.output.operands = [self._outputs[index] for index in indexes]
        net.rename(net.output, f"NetOutput_{self.name}")
        for op in net.block.ops:
            _take_formats(net, op)
        self._is_spent = True
        return graph_of(net)

    def _check_usable(self) -> None:
        if self._is_spent:
            raise GraphError(f"the builder of '{self.name}' has built its graph; make a new one")

    def _own(self, tensor: TensorHolder) -> TensorHolder:
        self._check_usable()
        expect(tensor, TensorHolder, "tensor")
        if tensor._builder is not self:
            raise ValueError(f"the tensor '{tensor.name}' belongs to another GraphBuilder")
        return tensor

    def _operand(self, given: TensorLike) -> SSAValue:
        tensor = given if isinstance(given, TensorHolder) else self._constant(*flatten(given))
        return self._own(tensor)._value

    def _constant(self, values: list[Any], shape: Sequence[int], dtype: DType) -> TensorHolder:
        if min(shape, default=0) < 0 or len(values) != prod(shape):
            found = counted(len(values), "value")
            raise ValueError(f"expected values that fill the shape {list(shape)}, found {found}")
        array = pack(values, dtype)
        if dtype.is_integer and array.tolist() != values:
            raise TypeError(f"expected integers for {dtype.numpy_name}, found fractions")
        return self._add(Const(array.reshape(shape)))[0]

    def _add(self, op: Operation, name: str | None = None) -> list[TensorHolder]:
        self._check_usable()
        self._net.add(op, name or f"{node_type(op)}_{self._made}")
        self._made += 1
        tensors = [holder_of(self, result) for result in op.results]
        for key, value in (_scope_attrs.get() or {}).items():
            node_of(self._net, op).set_attr(key, value)
        for source in _scope_sources.get():
            self._net.add_control_edge(self._own(source)._get_node_snapshot()._op, op)
        return tensors


def _take_formats(net: Net, op: Operation) -> None:
    """Give each input that decides the op's layout its producer's format, if it has none."""
    for port in layout_ports(op):
        if port.is_input and (format := format_at(net, op, port, FORMAT)) != Format.FORMAT_ND:
            origin = format_at(net, op, port, ORIGIN_FORMAT)
            set_formats(op, port, layout_name(format), layout_name(origin))
