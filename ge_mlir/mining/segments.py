"""A function as a sequence of compute ops, which the miner reads and split points count."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from hashlib import sha256

from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr
from xdsl.dialects.func import CallOp, FuncOp
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.traits import SymbolTable

from ge_mlir.analysis.constants import small_array
from ge_mlir.analysis.shapes import Specs
from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.dense import is_dense
from ge_mlir.dialects.ge.opaque import ForeignNode
from ge_mlir.dialects.ge.prototype import SEGMENTS
from ge_mlir.dialects.ge.signature import returned
from ge_mlir.dialects.ge.types import is_modelled, type_of_spec
from ge_mlir.mining.trace import MatchLevel, OpTrace, OpTraceBuilder
from ge_mlir.transforms.rewrite.editing import attributes_of, is_removable


def compute_ops(function: FuncOp) -> list[Operation]:
    """The ops of the body but its return and its weights.

    A weight is a constant, or whatever a pure op makes of weights alone: exporters build weights
    with Identity, Transpose and Fill, often far from the op that reads them.
    """
    *ops, _ = function.body.block.ops
    weights: set[Operation | Block] = set()
    for op in ops:
        if is_removable(op) and all(value.owner in weights for value in reads_of(op)):
            weights.add(op)
    return [op for op in ops if op not in weights]


def structural_operands(op: Operation) -> list[SSAValue]:
    """The operands that act as attributes, such as an axis."""
    if not isinstance(op, ge.GeOp):
        return []
    ports = zip(op.operand_ports(), op.operands, strict=True)
    return [value for port, value in ports if port.structural]


def trace_of(function: FuncOp, match: MatchLevel) -> OpTrace:
    ops, builder, details = compute_ops(function), OpTraceBuilder(), _Details(match)
    tensors = {*function.args, *(result for op in ops for result in op.results)}

    def without_weights(values: Iterable[SSAValue]) -> list[SSAValue | None]:
        return [value if value in tensors else None for value in values]

    for op in ops:
        builder.add(_name_of(op), details.of(op), without_weights(reads_of(op)), op.results)
    return builder.finish(without_weights(returned(function)))


def reads_of(op: Operation) -> Sequence[SSAValue]:
    """The operands, and what the regions of another dialect's op take from around it."""
    if not op.regions or isinstance(op, ge.GeOp):
        return op.operands
    inner = (value for each in op.walk() if each is not op for value in each.operands)
    return [*op.operands, *(value for value in inner if not op.is_ancestor(value.owner))]


def _name_of(op: Operation) -> str:
    if isinstance(op, ForeignNode):
        return f"{op.domain or 'ai.onnx'}::{op.type}"
    return op.name.removeprefix("ge.")


class _Details:
    """Describes an op by a digest that is equal, in any process, for ops that match."""

    def __init__(self, match: MatchLevel) -> None:
        self._match = match
        self._specs = Specs()
        self._bodies: dict[Region, str] = {}

    def of(self, op: Operation) -> str:
        callee = SymbolTable.lookup_symbol(op, op.callee) if isinstance(op, CallOp) else op
        parts: list[Hashable] = [self._body(region) for region in (callee or op).regions]
        # Which optional ports are connected is part of the wiring.
        parts += [str(op.properties[n]) for n in (SEGMENTS, "absent_inputs") if n in op.properties]
        if self._match is not MatchLevel.OPS and not isinstance(op, CallOp | ge.Const):
            entries = attributes_of(op).items()
            parts += [(n, _text(v)) for n, v in entries if n != "N" and n in op.properties]
            parts += map(self._contents, structural_operands(op))
        if self._match is MatchLevel.SHAPES:
            parts += map(self._type, (*op.operands, *op.results))
        return sha256(repr(parts).encode()).hexdigest() if parts else ""

    def _type(self, value: SSAValue) -> str:
        """The value's inferred type as text, since not every file declares exact types."""
        return str(type_of_spec(self._specs[value]) if is_modelled(value.type) else value.type)

    def _contents(self, value: SSAValue) -> Hashable:
        if is_modelled(value.type) and (ints := self._specs[value].ints) is not None:
            return ints
        return None if (array := small_array(value)) is None else array.tobytes()

    def _body(self, region: Region) -> str:
        if region not in self._bodies:
            self._bodies[region] = "itself"  # for a function that calls itself
            builder = OpTraceBuilder()
            for block in region.blocks:
                builder.add("", "", (), block.args)
                for op in block.ops:
                    builder.add(_name_of(op), self.of(op), op.operands, op.results)
            self._bodies[region] = sha256(repr(builder.finish(())).encode()).hexdigest()
        return self._bodies[region]


def _text(attribute: Attribute) -> Hashable:
    if is_dense(attribute):
        return str(attribute.type), attribute.data  # a large splat stays unexpanded
    if isinstance(attribute, ge.WeightAttr):
        return attribute.data.size
    if isinstance(attribute, ArrayAttr):
        return tuple(map(_text, attribute.data))
    if isinstance(attribute, DictionaryAttr):
        return tuple((name, _text(value)) for name, value in sorted(attribute.data.items()))
    return str(attribute)
