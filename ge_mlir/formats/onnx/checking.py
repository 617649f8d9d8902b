"""Finding what keeps a module from being valid ONNX. An export stops at the first problem."""

from __future__ import annotations

import re
from dataclasses import replace
from functools import partial

from google.protobuf.message import DecodeError
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from ge_mlir.dialects.ge import onnx_opset
from ge_mlir.dialects.ge.location import location_of
from ge_mlir.dialects.ge.opaque import ForeignNode
from ge_mlir.dialects.ge.signature import entry_function
from ge_mlir.formats.onnx.declarations import is_read_by_inference
from ge_mlir.formats.onnx.exporter import Exported, at_needed_opset, export_model
from ge_mlir.formats.onnx.metadata import came_from_onnx
from ge_mlir.formats.onnx.proto import TOO_DEEP, check_opset, nested_nodes, opsets_of, pb, subgraphs
from ge_mlir.formats.onnx.schemas import schema_of
from ge_mlir.formats.onnx.writer import RuleFinder, Writer
from ge_mlir.support.errors import Diagnostic, GeError

_UNCHECKED_DOMAIN = "ge.unchecked"


def checked_export(module: ModuleOp, *, is_final: bool = True) -> Exported:
    """Export the module, and raise an error if ONNX's checker would refuse it.

    Of one that is not final, as a caller may still complete a `ModelProto`, only the opset and the
    element types are checked.
    """
    if (opset := onnx_opset(module)) is not None:
        try:
            check_opset(opset)
        except GeError as error:
            raise GeError(error.message, location_of(module)) from None
    try:
        exported = export_model(module)
        if any(any(subgraphs(node)) for node in exported.model.graph.node):
            pb.ModelProto.FromString(exported.model.SerializeToString())  # or nobody could read it
    except DecodeError:
        raise GeError(TOO_DEEP) from None
    for refusal in map(_refusal, exported.warnings):
        raise GeError(refusal.message, refusal.location)
    # What was read from ONNX and is all modelled is spared the second that importing `onnx` takes.
    has_foreign = any(isinstance(op, ForeignNode) for op in module.walk())
    if is_final and (has_foreign or not came_from_onnx(module)):
        _ask_checker(module, _without_weights(exported))
    return exported


def export_problems(module: ModuleOp) -> list[Diagnostic]:
    """An error for each op that an export refuses."""
    try:
        checked_export(module)
    except GeError as first:
        errors, types = at_needed_opset(module, _TrialWriter, partial(_problems, module))
        return [*errors, *map(_refusal, types)] or [first.diagnostic]
    return []


def _refusal(lacking_type: Diagnostic) -> Diagnostic:
    message = f"{lacking_type.message}, so the model cannot be written as ONNX"
    return replace(lacking_type, severity="error", message=message)


def _without_weights(exported: Exported) -> pb.ModelProto:
    """A copy in which inputs stand for the large weights, so that none is read."""
    model = pb.ModelProto()
    model.CopyFrom(exported.model)
    inputs = {value.name for value in model.graph.input}
    for header, blob in exported.initializers:
        if blob is None:
            model.graph.initializer.append(header)
        elif is_read_by_inference(blob):
            model.graph.initializer.append(header)
            model.graph.initializer[-1].raw_data = blob.read().tobytes()
        elif header.name not in inputs:
            type = model.graph.input.add(name=header.name).type.tensor_type
            type.elem_type = header.data_type
            type.shape.SetInParent()
            type.shape.dim.extend(pb.TensorShapeProto.Dimension(dim_value=n) for n in header.dims)
    return model


def _ask_checker(module: ModuleOp, model: pb.ModelProto) -> None:
    from onnx import checker, shape_inference

    if is_imported := came_from_onnx(module):
        _excuse_what_runtimes_take(model)
    try:
        checker.check_model(model, full_check=not is_imported)
    except (checker.ValidationError, shape_inference.InferenceError, ValueError) as error:
        reason = re.sub(r"\[\w+Error\] |Inference error\(s\): ", "", " ".join(str(error).split()))
        if reason.startswith("Field 'shape' of 'type' is required"):
            reason = "expected every input and output to have a known rank"
        message = f"the model cannot be written as ONNX, whose checker refuses it: {reason}"
        raise GeError(message, location_of(module)) from None


def _excuse_what_runtimes_take(model: pb.ModelProto) -> None:
    """Hide from the checker a file's own undefined ops, and its ports of unknown rank."""
    opsets = opsets_of(model)
    for owner in (model, *model.functions):
        owner.opset_import.add(domain=_UNCHECKED_DOMAIN, version=1)
        body = owner.graph if isinstance(owner, pb.ModelProto) else owner
        for node in nested_nodes(body.node):
            if (schema := schema_of(node, opsets)) is None or schema.deprecated:
                node.domain = _UNCHECKED_DOMAIN
    for value in (*model.graph.input, *model.graph.output):
        if value.type.WhichOneof("value") in (None, "tensor_type"):
            value.type.tensor_type.elem_type = value.type.tensor_type.elem_type or 1
            value.type.tensor_type.shape.SetInParent()


def _problems(module: ModuleOp, writer: _TrialWriter) -> tuple[list[Diagnostic], list[Diagnostic]]:
    function = entry_function(module)
    writer.inline(function.body.block, [writer.value_names.fresh("input") for _ in function.args])
    return writer.errors[::-1], writer.warnings[::-1]


class _TrialWriter(Writer):
    """A writer that records an op that it cannot write, and goes on."""

    def __init__(self, rule_for: RuleFinder, opset: int, *, may_choose: bool) -> None:
        super().__init__(rule_for, opset, may_choose=may_choose)
        self.errors: list[Diagnostic] = []

    def _write(self, op: Operation) -> None:
        try:
            super()._write(op)
        except GeError as error:
            self.errors.append(error.diagnostic)
            for operand in op.operands:  # or the ops that give them would be skipped
                self.name(operand)
            for block in (block for region in op.regions for block in region.blocks):
                self.inline(block, [self.value_names.fresh("argument") for _ in block.args])
