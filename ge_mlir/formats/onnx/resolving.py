"""Importing again the nodes that passed through, now that they need not be written back."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue

from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.base import set_type
from ge_mlir.dialects.ge.location import location_of, node_name
from ge_mlir.dialects.ge.opaque import is_onnx_node
from ge_mlir.dialects.ge.propagation import ShapePropagation
from ge_mlir.dialects.ge.signature import functions
from ge_mlir.dialects.ge.types import is_modelled
from ge_mlir.formats.onnx import metadata, sequences
from ge_mlir.formats.onnx.foreign import foreign_node
from ge_mlir.formats.onnx.graphs import import_node
from ge_mlir.formats.onnx.proto import opsets_of
from ge_mlir.formats.onnx.scope import Model, Scope, rule_key
from ge_mlir.formats.onnx.table import RULES
from ge_mlir.formats.onnx.tensors import TensorReader
from ge_mlir.support.errors import GeError
from ge_mlir.support.reporting import Reporter
from ge_mlir.transforms.rewrite.editing import erase, erase_dead, replace_uses
from ge_mlir.transforms.rewrite.passes import GePass

_IMPORTERS = (RULES + sequences.rules).importers


def has_rule(op: ge.Opaque) -> bool:
    """Whether some forms of this type of node are modelled."""
    return rule_key(op.domain, op.type) in _IMPORTERS


@dataclass(frozen=True)
class ResolveOpaque(GePass):
    """Make tensors of ONNX's sequences, and model the nodes whose ranks or axes are now known."""

    name = "resolve-opaque"

    def run(self, module: ModuleOp) -> bool:
        if (opset := ge.onnx_opset(module)) is None:
            return False
        header = metadata.stored_header(module)
        own = {(f.domain, f.name, f.overload): f for f in header.functions}
        opsets = opsets_of(header) | {"": opset}
        model = Model(location_of(module).file, TensorReader(None), _IMPORTERS, opsets, own, False)
        resolver = _Resolver(model)
        with Reporter(lambda _: None).active():  # the first import has warned already
            for function in functions(module):
                for block in function.body.blocks:
                    resolver.resolve(block)
                    erase_dead(block)
        return resolver.has_changed


class _Resolver(ShapePropagation):
    def __init__(self, model: Model) -> None:
        super().__init__()
        self._model, self.has_changed = model, False
        model.specs = self.known

    def resolve(self, block: Block) -> None:
        for op in list(block.ops):
            for inner in (block for region in op.regions for block in region.blocks):
                self.resolve(inner)
            if not (is_onnx_node(op) and self._imported(op)):
                self.propagate([op])

    def _imported(self, op: ge.Opaque) -> bool:
        model, own = self._model, len(op.operands) - len(op.captures)
        scope = Scope(model, Block(), model.opsets[""])
        names = [*(f"<input {index}>" for index in range(own)), *op.captures]
        scope.values = dict(zip(names, op.operands, strict=True))
        model.specs.update({x: self[x] for x in op.operands if is_modelled(x.type)})
        outputs = [f"<output {y.index}>" for y in op.results]
        scope.read = {name for name, y in zip(outputs, op.results, strict=True) if y.first_use}
        try:
            import_node(scope, foreign_node(op, names[:own], outputs), node_name(op) or op.type)
            results = [scope.values.get(name) for name in outputs]
        except GeError:
            results = []
        new = list(scope.block.ops)
        if not results or any(self._is_unmodelled(each) for top in new for each in top.walk()):
            for each in scope.block.walk():
                each.operands = []
            return False
        assert op.parent is not None
        for each in new:
            each.location = op.location
            op.parent.insert_op_before(scope.block.detach_op(each), op)
        pairs = zip(op.results, results, strict=True)
        replace_uses({old: self._typed_as(old, y, op) for old, y in pairs if y is not None})
        erase(op)
        self.has_changed = True
        return True

    def _is_unmodelled(self, op: Operation) -> bool:
        is_stand_in = bool(op.results) and op.results[0] in self._model.sequences
        return isinstance(op, ge.Opaque) and not op.fault and not is_stand_in

    def _typed_as(self, old: SSAValue, new: SSAValue, op: Operation) -> SSAValue:
        """`new`, with the type that the readers of `old` were built for."""
        if new in self._model.sequences:
            set_type(new, old.type)
        elif new.type != old.type and is_modelled(old.type) and op.parent is not None:
            op.parent.insert_op_before(same := ge.Identity.typed([old.type], new), op)
            same.location, self.known[same.y] = op.location, self[new]
            return same.y
        return new
