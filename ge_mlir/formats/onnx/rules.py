"""The table that maps ONNX's ops to ours and back. Each family of ops fills one."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from xdsl.ir import SSAValue

from ge_mlir.dialects.ge import GeOp
from ge_mlir.formats.onnx.node import OnnxNode
from ge_mlir.formats.onnx.scope import OTHERWISE, ImportRule
from ge_mlir.formats.onnx.writer import ExportRule, Writer

F = TypeVar("F", bound=Callable[..., Any])


@dataclass
class OnnxRules:
    """Import rules by ONNX type, and export rules by op class. Tables combine with `+`.

    The type of a vendor's op starts with its domain, as in `com.microsoft.QGemm`.
    """

    importers: dict[str, ImportRule] = field(default_factory=dict)
    exporters: dict[type[GeOp], ExportRule] = field(default_factory=dict)

    def __add__(self, other: OnnxRules) -> OnnxRules:
        return OnnxRules(self.importers | other.importers, self.exporters | other.exporters)

    def imports(self, *types: str) -> Callable[[F], F]:
        def register(rule: F) -> F:
            self.importers.update(dict.fromkeys(types, rule))
            return rule

        return register

    def imports_otherwise(self, type: str) -> Callable[[F], F]:
        """Register a rule for the nodes of this type that its first rule passes through."""
        return self.imports(type + OTHERWISE)

    def exports(self, *classes: type[GeOp]) -> Callable[[F], F]:
        """Register an export rule, which also serves the subclasses that have none of their own."""

        def register(rule: F) -> F:
            self.exporters.update(dict.fromkeys(classes, rule))
            return rule

        return register

    def exporter(self, cls: type) -> ExportRule | None:
        return next((self.exporters[b] for b in cls.__mro__ if b in self.exporters), None)

    def same(self, type: str, cls: type[GeOp], **attributes: tuple[str, Any]) -> None:
        """Map an op both ways. `alpha=("slope", 0.01)` gives our name and ONNX's default."""

        def import_rule(node: OnnxNode, *inputs: SSAValue | None) -> SSAValue:
            ours = {name: node.attr(key, default) for key, (name, default) in attributes.items()}
            return node.build(cls, *inputs, **ours)

        def export_rule(
            writer: Writer, op: GeOp, inputs: Sequence[Any] = (), ignored: Sequence[str] = ()
        ) -> str:
            theirs = {
                key: value
                for key, (name, default) in attributes.items()
                if (value := getattr(op, name)) != default and key not in ignored
            }
            return writer.node(type, *(inputs or op.by_port(op.operands)), **theirs)

        self.importers[type] = import_rule
        self.exporters[cls] = export_rule
