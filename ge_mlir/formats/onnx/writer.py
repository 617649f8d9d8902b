"""Turning blocks into ONNX nodes: what an export rule writes with.

Ops are visited from last to first, and a value gets a name when a node first reads it. So a rule
joins several ops into one node just by reading past them: an op that nothing asks for is skipped.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from xdsl.dialects.func import CallOp
from xdsl.ir import Block, Operation, SSAValue

from ge_mlir.analysis.calls import callee_of
from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.location import error_at, node_name
from ge_mlir.formats.onnx.node_writer import Names, NodeInput, NodeWriter
from ge_mlir.formats.onnx.ordering import rename_ports
from ge_mlir.formats.onnx.proto import nested_nodes, pb
from ge_mlir.formats.onnx.tensors import proto_of_spec
from ge_mlir.support.errors import GeError, Location, require
from ge_mlir.tensors.shapes import Spec

ExportRule: TypeAlias = Callable[..., Any]
"""Takes a `Writer` and an op, and gives the tensor, or the tensors, that hold its results."""
RuleFinder: TypeAlias = Callable[[type], ExportRule | None]

_MAX_CALL_DEPTH = 32


class Writer(NodeWriter):
    """Writes blocks as ONNX nodes. An export rule gets one as its first argument."""

    def __init__(self, rule_for: RuleFinder, opset: int, *, may_choose: bool = False) -> None:
        super().__init__(opset, may_choose=may_choose)
        self.value_info: list[pb.ValueInfoProto] = []
        self.values: dict[str, SSAValue] = {}
        """The value that each written name stands for."""
        self._rule_for = rule_for
        self._node_names = Names()
        self._call_depth = 0

    def inline(self, block: Block, arguments: Sequence[NodeInput]) -> list[str]:
        """Write the block's ops here, and give the names of what its terminator takes."""
        *ops, terminator = block.ops
        self._arguments.update(zip(block.args, arguments, strict=True))
        results = [self.name(value) for value in terminator.operands]
        outer, stem, holder, pieces = self.written, self._stem, self._op, []
        for op in reversed(ops):
            is_read = any(result.first_use for result in op.results)
            is_skipped = is_read and not any(map(self.wants, op.results))
            if not is_skipped and not isinstance(op, ge.Const):
                self.written = []
                self._write(op)
                pieces.append(self.written)
            for result in op.results:
                if name := self.names.pop(result, None):  # a function may be written again
                    self.values[name] = result
        outer += [node for piece in reversed(pieces) for node in piece]
        self.written, self._stem, self._op = outer, stem, holder
        return results

    def graph(
        self,
        inputs: Sequence[Spec],
        outputs: Sequence[Spec],
        write: Callable[[list[str]], Sequence[NodeInput]],
    ) -> pb.GraphProto:
        """The subgraph that `write` fills. It takes the names of the inputs and gives outputs.

        Only a loop's body has inputs. onnxruntime changes its counter, the first, in place, so an
        output must be a copy of that.
        """
        outer = self.written, self.value_info
        self.written, self.value_info = [], []
        arguments = [self.value_names.fresh(f"{self._stem}_argument") for _ in inputs]
        self._dtypes.update(zip(arguments, (spec.dtype for spec in inputs), strict=True))
        results = [self.name(tensor) for tensor in write(arguments)]
        own = {*arguments[1:], *(name for node in self.written for name in node.output)}
        graph = pb.GraphProto(name=self._node_names.fresh(f"{self._stem}_graph"))
        for name, spec in zip(arguments, inputs, strict=True):
            graph.input.add(name=name, type=proto_of_spec(spec))
        for name, spec in zip(results, outputs, strict=True):
            output = name if name in own else self.node("Identity", name)
            own.discard(name)
            graph.output.add(name=output, type=proto_of_spec(spec))
        graph.node.extend(self.written)
        graph.value_info.extend(info for info in self.value_info if info.name in own)
        self.written, self.value_info = outer
        return graph

    def _write(self, op: Operation) -> None:
        self._op = op
        self._stem = next((r.name_hint for r in op.results if r.name_hint), "value")
        rule: ExportRule | None = (
            Writer._call if isinstance(op, CallOp) else self._rule_for(type(op))
        )
        if rule is None:
            raise error_at(op, "has no form in ONNX")
        try:
            given = rule(self, op)
        except GeError as error:
            if error.location != Location() or error.message.startswith("'"):
                raise
            raise error_at(op, f"cannot be written as ONNX: {error.message}") from None
        self._bind(op, [given] if isinstance(given, str | SSAValue) else given)
        if (name := node_name(op)) and self.written:
            for node in reversed(self.written):
                is_main = node is self.written[-1]
                node.name = node.name or self._node_names.fresh(
                    name if is_main else f"{name}_{node.op_type}"
                )

    def _bind(self, op: Operation, given: Sequence[NodeInput | None]) -> None:
        """Give what the rule wrote the names by which the op's results are read."""
        unclaimed = {name for node in self.written for name in node.output}
        renamed = {}
        for result, tensor in zip(op.results, given, strict=False):
            if tensor is not None and self.wants(result) and tensor != self.names[result]:
                if tensor not in unclaimed:
                    tensor = self.node("Identity", tensor)
                unclaimed.discard(self.name(tensor))
                renamed[self.name(tensor)] = self.names[result]
        for node in nested_nodes(self.written):
            rename_ports(node, renamed)

    def _call(self, op: CallOp) -> list[str]:
        if (callee := callee_of(op)) is None:
            raise GeError(f"expected {op.callee} to have a body of one block")
        expected = f"calls at most {_MAX_CALL_DEPTH} deep"
        require(self._call_depth < _MAX_CALL_DEPTH, expected, "deeper ones, or a recursion")
        self._call_depth += 1
        results = self.inline(callee.body.block, op.operands)
        self._call_depth -= 1
        return results
