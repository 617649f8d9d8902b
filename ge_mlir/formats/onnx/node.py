"""The object through which an import rule reads an ONNX node and builds ops."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from xdsl.ir import SSAValue

from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.fields import Arity
from ge_mlir.dialects.ge.types import type_of_spec
from ge_mlir.formats.onnx.proto import pb
from ge_mlir.formats.onnx.scope import Scope, Unmodelled, modelled
from ge_mlir.support.errors import GeError, counted, require
from ge_mlir.tensors.dtypes import DType
from ge_mlir.tensors.shapes import Spec

_KINDS: dict[type, tuple[int, str, str]] = {
    int: (pb.AttributeProto.INT, "i", "an integer"),
    float: (pb.AttributeProto.FLOAT, "f", "a float"),
    str: (pb.AttributeProto.STRING, "s", "a string"),
    tuple: (pb.AttributeProto.INTS, "ints", "a list of integers"),
    list: (pb.AttributeProto.FLOATS, "floats", "a list of floats"),
    pb.TensorProto: (pb.AttributeProto.TENSOR, "t", "a tensor"),
    pb.GraphProto: (pb.AttributeProto.GRAPH, "g", "a graph"),
}


class OnnxNode:
    """An ONNX node that is being imported. Its ops join the graph only if its rule succeeds.

    An attribute that the rule does not read may change the meaning, so it makes the node opaque.
    """

    def __init__(self, proto: pb.NodeProto, scope: Scope) -> None:
        self.proto = proto
        self.scope = scope
        self.type = proto.op_type
        self.opset = scope.opset
        self.unread = {attribute.name: attribute for attribute in proto.attribute}
        self.ops: list[ge.GeOp] = []
        self.fault = ""
        """Why it fails if it runs, for a node that need not."""

    def attr(self, name: str, default: Any) -> Any:
        """The attribute as a Python value of the default's kind; a type makes it required."""
        attribute, is_required = self.unread.pop(name, None), isinstance(default, type)
        if attribute is None:
            require(not is_required, f"the attribute '{name}'", "none")
            return default
        kind = default if is_required else type(default)
        code, field, description = _KINDS[kind]
        found = attribute.AttributeType.Name(attribute.type)
        require(attribute.type == code, f"'{name}' to be {description}", found)
        value = getattr(attribute, field)
        if kind is str:
            return value.decode(errors="replace")
        return kind(value) if kind in (tuple, list) else value

    def optional_attr(self, name: str, kind: type) -> Any:
        return self.attr(name, kind) if name in self.unread else None

    def ignore(self, *names: str) -> None:
        """Accept attributes that make no difference to the types that we model."""
        for name in names:
            self.unread.pop(name, None)

    @property
    def needed_outputs(self) -> int:
        """The number of outputs up to the last that something reads; at least 1."""
        outputs = enumerate(self.proto.output, 1)
        return max((count for count, name in outputs if name in self.scope.read), default=1)

    def spec(self, value: SSAValue) -> Spec:
        spec = self.scope.model.specs.get(value)
        if spec is None:
            raise Unmodelled
        return spec

    def rank(self, value: SSAValue) -> int:
        rank = self.spec(value).rank
        if rank is None:
            raise Unmodelled
        return rank

    def known(self, value: SSAValue) -> tuple[int, ...]:
        """The elements of an integer tensor that the rule cannot do without."""
        ints = self.spec(value).ints
        if ints is None:
            raise Unmodelled
        return ints

    def build(self, cls: type[ge.GeOp], *operands: Any, **attributes: Any) -> SSAValue:
        return self.build_all(cls, 1, *operands, **attributes)[0]

    def build_all(
        self, cls: type[ge.GeOp], count: int, *operands: Any, **attributes: Any
    ) -> Sequence[SSAValue]:
        """An op with `count` results, typed by all that is known of its operands."""
        ports = cls.prototype.inputs
        given = len(operands) - len(cls.prototype.bodies)
        require(given <= len(ports), f"at most {counted(len(ports), 'input')}", given)
        for index, port in enumerate(ports):
            if port.arity is Arity.ONE and (index >= given or operands[index] is None):
                raise GeError(f"expected the input '{port.name}', found none")
        for name, value in attributes.items():
            choices = field.choices if (field := cls.prototype.attrs.get(name)) else ()
            modelled(not choices or not isinstance(value, str) or value in choices)
        op = cls.typed([], *operands, **attributes)
        self.ops.append(op)
        specs = [self.spec(operand) for operand in op.operands]
        for port, spec in zip(op.operand_ports(), specs, strict=True):
            modelled(spec.dtype in port.dtypes.members)
        results = op.infer_results(specs)
        require(count <= len(results), f"at most {counted(len(results), 'output')}", count)
        count = max(count, cls.prototype.required_outputs)
        op._add_results([type_of_spec(spec) for spec in results[:count]])
        self.scope.model.specs.update(zip(op.results, results, strict=False))
        return op.results

    def ints(self, values: int | Sequence[int], dtype: DType = DType.I64) -> SSAValue:
        fits = all(map(dtype.holds, [values] if isinstance(values, int) else values))
        require(fits, f"integers that fit in {dtype}", values)
        return self.add_constant(ge.Const.of_ints(values, dtype))

    def constant(self, value: Any, dtype: DType) -> SSAValue:
        return self.add_constant(ge.Const(value, dtype))

    def tensor_attr(self, name: str) -> ge.Const:
        return self.scope.model.constant(self.attr(name, pb.TensorProto))

    def present(self, *inputs: SSAValue | None) -> tuple[SSAValue, ...]:
        """Check that no input of a variadic port is left out, and return them."""
        require(None not in inputs, "every input to have a name", "an empty one")
        return tuple(filter(None, inputs))

    def add_constant(self, op: ge.Const) -> SSAValue:
        self.ops.append(op)
        self.scope.model.specs[op.y] = ge.spec_of(op.y)
        return op.y

    def discard(self) -> None:
        for op in reversed(self.ops):
            op.erase(safe_erase=False)
        self.ops = []
