"""The state of an import: what a model's graphs share, and the names that each defines."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from xdsl.dialects.builtin import DictionaryAttr, NameLoc, StringAttr
from xdsl.ir import Block, Region, SSAValue

from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.location import file_location, set_node_name
from ge_mlir.dialects.ge.types import type_of_spec
from ge_mlir.formats.onnx import attributes
from ge_mlir.formats.onnx.proto import pb
from ge_mlir.formats.onnx.tensors import DTYPES, TensorReader, opaque_type, spec_of_proto
from ge_mlir.formats.value_names import ValueNames
from ge_mlir.support.errors import GeError, suggestion
from ge_mlir.tensors.shapes import Spec

ImportRule: TypeAlias = Callable[..., SSAValue | Sequence[SSAValue | None]]
"""Takes an `OnnxNode` and its inputs, None for an absent one, and gives its outputs."""

SPARSE_INITIALIZER = "SparseInitializer"
"""The type of the opaque op that stands for one. It is no op of ONNX."""

OTHERWISE = " otherwise"
"""Ends the key of a type's second import rule."""

MAX_DEPTH = 32
"""How deep graphs and function calls may nest."""


def rule_key(domain: str, type: str) -> str:
    return type if domain in ("", "ai.onnx") else f"{domain}.{type}"


class Unmodelled(Exception):
    """A valid node that no op of ours stands for. It passes through as an opaque op."""


def modelled(condition: object) -> None:
    if not condition:
        raise Unmodelled


@dataclass
class Model:
    """What all the scopes of one model share."""

    file: str
    tensors: TensorReader
    importers: Mapping[str, ImportRule]
    opsets: dict[str, int]
    functions: Mapping[tuple[str, str, str], pb.FunctionProto]
    concat_d: bool
    specs: dict[SSAValue, Spec] = field(default_factory=dict)
    """Of every value but the opaque ones, with symbols for sizes and small integers."""
    sequences: dict[SSAValue, Any] = field(default_factory=dict)
    """What each sequence was made from, as far as a rule has noted it."""
    value_names: ValueNames = field(default_factory=ValueNames)
    keeps_functions: bool = False
    """Whether a graph that passes through unread may still call them."""

    def __post_init__(self) -> None:
        self._origin = file_location(self.file)

    def location(self, node: str) -> NameLoc:
        return NameLoc(StringAttr(node), self._origin)

    def constant(self, tensor: pb.TensorProto) -> ge.Const:
        modelled(tensor.data_type in DTYPES)
        return ge.Const.of_blob(*self.tensors.read(tensor))


class Scope:
    """The names of one graph. An initializer becomes an op where it is first read."""

    def __init__(self, model: Model, block: Block, opset: int, outer: Scope | None = None) -> None:
        self.model = model
        self.block = block
        self.opset = opset
        self.depth: int = outer.depth + 1 if outer else 0
        self.prefix: str = outer.prefix if outer else ""
        self.may_not_run: bool = outer.may_not_run if outer else False
        """Whether the nodes are a branch or a loop's body, which need not suit these shapes."""
        self.values: dict[str, SSAValue] = {}
        self.initializers: dict[str, pb.TensorProto | pb.SparseTensorProto] = {}
        self.nodes: Sequence[pb.NodeProto] = ()
        self.declared: dict[str, pb.TypeProto] = {}
        self.read: set[str] = set()
        self.memo: dict[Any, Any] = {}
        """For rules that share work between nodes."""
        if self.depth > MAX_DEPTH:
            raise GeError(f"expected graphs and functions to nest at most {MAX_DEPTH} deep")

    @property
    def opsets(self) -> dict[str, int]:
        return self.model.opsets | {"": self.opset}

    def lookup(self, name: str) -> SSAValue:
        if name not in self.values:
            if name not in self.initializers:
                hint = suggestion(name, [*self.values, *self.initializers])
                raise GeError(f"'{name}' is read, but nothing defines it{hint}")
            tensor = self.initializers[name]
            if isinstance(tensor, pb.TensorProto) and tensor.data_type in DTYPES:
                op: ge.GeOp = self.model.constant(tensor)
                self.model.specs[op.results[0]] = ge.spec_of(op.results[0])
            else:
                op = _opaque_constant(tensor, self.model)
            self.place([op], name, name)
            self.define(name, op.results[0])
        return self.values[name]

    def define(self, name: str, value: SSAValue) -> None:
        self.values[name] = value
        if value.name_hint is None:
            self.model.value_names.give(value, name)

    def add_argument(self, name: str, spec: Spec) -> SSAValue:
        argument = self.block.insert_arg(type_of_spec(spec), len(self.block.args))
        self.model.specs[argument] = spec
        self.define(name, argument)
        return argument

    def place(self, ops: Sequence[ge.GeOp], where: str, name: str) -> None:
        """Append ops to the block. The last takes the node's name; others add their type to it."""
        location = self.model.location(where)
        for op in ops:
            op.location = location
            if op is ops[-1]:
                set_node_name(op, name)
            elif name and not isinstance(op, ge.Const):
                set_node_name(op, f"{name}_{op.name.removeprefix('ge.')}")
        self.block.add_ops(ops)

    def child(self, block: Block, opset: int | None = None) -> Scope:
        return Scope(self.model, block, opset or self.opset, self)

    def capture(self, name: str, value: SSAValue) -> None:
        """Make an outer value visible: a constant by a copy, and any other by an argument."""
        modelled(value in self.model.specs)
        own = self.values.get(name)
        if constant := ge.constant_of(value):
            copy = constant.clone()
            self.block.add_op(copy)
            self.model.specs[copy.y] = self.model.specs[value]
            self.values[name] = copy.y
        else:
            self.add_argument(name, self.model.specs[value])
        self.values[name] = own or self.values[name]

    def finish(self, results: Iterable[SSAValue]) -> Region:
        """The region of this scope's block, yielding tensors that we model."""
        terminator = ge.Yield(*results)
        modelled(all(value in self.model.specs for value in terminator.operands))
        self.block.add_op(terminator)
        return Region(self.block)


def _opaque_constant(tensor: pb.TensorProto | pb.SparseTensorProto, model: Model) -> ge.Opaque:
    """The op for an initializer that is sparse, or of a type that no op computes on."""
    if isinstance(tensor, pb.TensorProto):
        attribute, code = attributes.make("value", tensor), tensor.data_type
    else:
        kind, code = pb.AttributeProto.SPARSE_TENSOR, tensor.values.data_type
        attribute = pb.AttributeProto(name="sparse_value", type=kind, sparse_tensor=tensor)
    type = pb.TypeProto()
    type.tensor_type.elem_type = code
    type.tensor_type.shape.SetInParent()
    for size in tensor.dims:
        type.tensor_type.shape.dim.add(dim_value=size)
    spec = spec_of_proto(type)
    op = ge.Opaque.typed(
        [opaque_type(type) if spec is None else type_of_spec(spec)],
        [],
        type="Constant" if isinstance(tensor, pb.TensorProto) else SPARSE_INITIALIZER,
        attrs=DictionaryAttr({attribute.name: attributes.encode(attribute, model.tensors)}),
        pure=True,
    )
    if spec is not None:
        model.specs[op.results[0]] = spec
    return op
