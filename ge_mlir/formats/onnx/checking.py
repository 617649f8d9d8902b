"""Everything that stands between a module and a valid ONNX file. An export stops at the first."""

from __future__ import annotations

from functools import partial

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from ge_mlir.dialects.ge.signature import entry_function
from ge_mlir.formats.onnx.exporter import at_needed_opset, export_model
from ge_mlir.formats.onnx.rules import Rules
from ge_mlir.formats.onnx.writer import Writer
from ge_mlir.support.errors import Diagnostic, GeError


def export_problems(module: ModuleOp) -> list[Diagnostic]:
    """An error for each op that an export refuses, and a warning for each that it writes with an
    element type which ONNX's op does not take. No weight is read."""
    try:
        return export_model(module).warnings
    except GeError as first:
        errors, warnings = at_needed_opset(module, _TrialWriter, partial(_problems, module))
        return [*(errors or [first.diagnostic]), *warnings]


def _problems(module: ModuleOp, writer: _TrialWriter) -> tuple[list[Diagnostic], list[Diagnostic]]:
    function = entry_function(module)
    writer.inline(function.body.block, [writer.value_names.fresh("input") for _ in function.args])
    return writer.errors[::-1], writer.warnings[::-1]


class _TrialWriter(Writer):
    """Goes on past an op that it cannot write."""

    def __init__(self, rules: Rules, opset: int, *, may_choose: bool) -> None:
        super().__init__(rules, opset, may_choose=may_choose)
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
