"""Everything that stands between a module and a valid ONNX file. An export stops at the first."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.location import error_at
from ge_mlir.dialects.ge.signature import entry_function
from ge_mlir.dialects.ge.types import is_modelled
from ge_mlir.formats.onnx.exporter import at_needed_opset, export_model
from ge_mlir.formats.onnx.proto import pb, subgraphs
from ge_mlir.formats.onnx.rules import Rules
from ge_mlir.formats.onnx.schemas import output_types, schema_of
from ge_mlir.formats.onnx.tensors import CODES, DTYPES
from ge_mlir.formats.onnx.writer import Writer
from ge_mlir.support.errors import Diagnostic, GeError

_STAND_IN = "Unwritten"


def export_problems(module: ModuleOp) -> list[Diagnostic]:
    """An error for each op that an export refuses, and a warning for each that it writes with an
    element type which ONNX's op does not take. No weight is read."""
    return at_needed_opset(module, _TrialWriter, partial(_problems, module))


def _problems(module: ModuleOp, writer: _TrialWriter) -> list[Diagnostic]:
    function = entry_function(module)
    names = [writer.value_names.fresh("input") for _ in function.args]
    writer.declare(names, function.args)
    writer.inline(function.body.block, names)
    writer.types |= {tensor.name: tensor.data_type for tensor, _ in writer.initializers}
    errors = writer.errors[::-1]
    if not errors:
        try:
            export_model(module)  # for what concerns the whole graph, such as its names
        except GeError as error:
            errors.append(error.diagnostic)
    return [*errors, *writer.wrong_types(writer.written)]


class _TrialWriter(Writer):
    """Goes on past an op that it cannot write, and remembers which op each node came from."""

    def __init__(self, rules: Rules, opset: int, *, may_choose: bool) -> None:
        super().__init__(rules, opset, may_choose=may_choose)
        self.errors: list[Diagnostic] = []
        self.types: dict[str, int] = {}
        self._origins: dict[str, Operation] = {}

    def declare(self, names: Iterable[str], values: Iterable[SSAValue]) -> None:
        for name, value in zip(names, values, strict=True):
            if is_modelled(value.type):
                self.types[name] = CODES[ge.spec_of(value).dtype]

    def _write(self, op: Operation) -> None:
        wanted = [result for result in op.results if self.wants(result)]
        self.declare([self.names[result] for result in wanted], wanted)
        try:
            super()._write(op)
        except GeError as error:
            self.errors.append(error.diagnostic)
            # Its operands must be asked for, or the ops that give them would be skipped.
            self.node(_STAND_IN, *op.operands)
            for block in (block for region in op.regions for block in region.blocks):
                self.inline(block, [self.value_names.fresh("argument") for _ in block.args])
        for node in self.written:
            for name in node.output:
                self._origins.setdefault(name, op)

    def wrong_types(self, nodes: Sequence[pb.NodeProto]) -> Iterator[Diagnostic]:
        opsets = {"": self.opset}
        for node in nodes:
            for graph in subgraphs(node):
                self.types |= {x.name: x.type.tensor_type.elem_type for x in graph.input}
                yield from self.wrong_types(graph.node)
            if node.domain or (schema := schema_of(node, opsets)) is None:
                continue
            if all(self.types.get(name) for name in filter(None, node.input)):
                given = {name: _tensor_of(self.types[name]) for name in filter(None, node.input)}
                for name, type in output_types(schema, node, given, opsets).items():
                    self.types.setdefault(name, type.tensor_type.elem_type)
            op = next((self._origins[x] for x in node.output if x in self._origins), None)
            if op is not None and (code := self._refused_type(schema, node)):
                message = (
                    f"would be written as a {node.op_type} node on {DTYPES[code]}, which opset "
                    f"{self.opset} does not allow"
                )
                error = error_at(op, message)
                yield Diagnostic("warning", error.message, error.location)

    def _refused_type(self, schema: Any, node: pb.NodeProto) -> int | None:
        for names, ports in ((node.input, schema.inputs), (node.output, schema.outputs)):
            for index, name in enumerate(names if ports else ()):
                code, port = self.types.get(name), ports[min(index, len(ports) - 1)]
                if code in DTYPES and _spelling(code) not in port.types:
                    return code
        return None


def _tensor_of(code: int) -> pb.TypeProto:
    return pb.TypeProto(tensor_type=pb.TypeProto.Tensor(elem_type=code))


def _spelling(code: int) -> str:
    return f"tensor({pb.TensorProto.DataType.Name(code).lower()})"
