"""Upstream MLIR ops that kernels use and xDSL lacks, or has for scalars only.

They print and parse exactly as upstream's. On scalars they stand aside for xDSL's own classes,
so that xDSL's passes still recognise those.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import Any, ClassVar

from xdsl.dialects import arith
from xdsl.dialects.builtin import (
    IndexType,
    IntegerAttr,
    MemRefType,
    TensorType,
    VectorType,
    i1,
    i32,
    i64,
)
from xdsl.ir import Attribute, Dialect, Operation
from xdsl.irdl import (
    IRDLOperation,
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import Pure

PREDICATES = {
    "arith.cmpi": arith.CMPI_COMPARISON_OPERATIONS,
    "arith.cmpf": arith.CMPF_COMPARISON_OPERATIONS,
}
_STOCK = {op.name: op for op in arith.Arith.operations}


class _OnVectors(IRDLOperation):
    result = result_def()
    traits = traits_def(Pure())

    @classmethod
    def create(cls, *, result_types: Sequence[Attribute] = (), **parts: Any) -> Any:
        if any(isinstance(type, VectorType | TensorType) for type in result_types):
            return super().create(result_types=result_types, **parts)
        return _STOCK[cls.name].create(result_types=result_types, **parts)

    def _print_operands(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_list(self.operands, printer.print_operand)
        printer.print_op_attributes(self.attributes)
        printer.print_string(" : ")
        printer.print_attribute(self.operands[0].type)


def _parse_operands(parser: Parser) -> list[Any]:
    return parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_unresolved_operand)


class _Compare(_OnVectors):
    lhs = operand_def()
    rhs = operand_def()
    predicate = prop_def(IntegerAttr)
    fastmath = opt_prop_def(arith.FastMathFlagsAttr)

    @classmethod
    def parse(cls, parser: Parser) -> Any:
        word = parser.parse_identifier()
        if word not in PREDICATES[cls.name]:
            parser.raise_error(f"expected a predicate of {cls.name}, found '{word}'")
        properties: dict[str, Attribute] = {
            "predicate": IntegerAttr(PREDICATES[cls.name].index(word), i64)
        }
        parser.parse_punctuation(",")
        operands = _parse_operands(parser)
        if parser.parse_optional_keyword("fastmath"):
            flags = arith.FastMathFlagsAttr
            properties["fastmath"] = flags(flags.parse_parameter(parser))
        attributes = parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        type = parser.parse_type()
        is_shaped = isinstance(type, VectorType | TensorType)
        return cls.create(
            operands=parser.resolve_operands(operands, [type, type], parser.pos),
            result_types=[type.__class__(i1, type.get_shape()) if is_shaped else i1],  # type: ignore[attr-defined, call-arg]
            properties=properties,
            attributes=attributes,
        )

    def print(self, printer: Printer) -> None:
        printer.print_string(f" {PREDICATES[self.name][self.predicate.value.data]},")
        self._print_operands(printer)


class _Select(_OnVectors):
    condition = operand_def()
    lhs = operand_def()
    rhs = operand_def()

    @classmethod
    def parse(cls, parser: Parser) -> Any:
        operands, attributes = _parse_operands(parser), parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        *mask, type = parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_type)
        resolved = parser.resolve_operands(operands, [*(mask or [i1]), type, type], parser.pos)
        return cls.create(operands=resolved, result_types=[type], attributes=attributes)

    def print(self, printer: Printer) -> None:
        self._print_operands(printer)
        printer.print_string(", ")
        printer.print_attribute(self.result.type)


class _Cast(_OnVectors):
    input = operand_def()

    @classmethod
    def parse(cls, parser: Parser) -> Any:
        operands, attributes = _parse_operands(parser), parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        resolved = parser.resolve_operands(operands, [parser.parse_type()], parser.pos)
        parser.parse_keyword("to")
        return cls.create(
            operands=resolved, result_types=[parser.parse_type()], attributes=attributes
        )

    def print(self, printer: Printer) -> None:
        self._print_operands(printer)
        printer.print_string(" to ")
        printer.print_attribute(self.result.type)


@irdl_op_definition
class RemF(arith.FloatingPointLikeBinaryOperation):
    name = "arith.remf"
    traits = traits_def(Pure())


@irdl_op_definition
class Prefetch(IRDLOperation):
    """A hint to load a cache line. It never faults, wherever it points."""

    name = "memref.prefetch"

    memref = operand_def(MemRefType)
    indices = var_operand_def(IndexType)
    isWrite = prop_def(IntegerAttr)
    localityHint = prop_def(IntegerAttr)
    isDataCache = prop_def(IntegerAttr)

    _ACCESSES: ClassVar = ("read", "write")

    @staticmethod
    def hints(is_write: bool, locality: int) -> dict[str, Attribute]:
        return {
            "isWrite": IntegerAttr(is_write, i1),
            "localityHint": IntegerAttr(locality, i32),
            "isDataCache": IntegerAttr(True, i1),
        }

    @classmethod
    def parse(cls, parser: Parser) -> Prefetch:
        memref = parser.parse_unresolved_operand()
        with parser.in_square_brackets():
            indices = _parse_operands(parser)
        parser.parse_punctuation(",")
        is_write = parser.parse_keyword_in(cls._ACCESSES) == "write"
        parser.parse_punctuation(",")
        parser.parse_keyword("locality")
        with parser.in_angle_brackets():
            locality = parser.parse_integer()
        parser.parse_punctuation(",")
        parser.parse_keyword("data")
        parser.parse_punctuation(":")
        types = [parser.parse_type(), *[IndexType()] * len(indices)]
        operands = parser.resolve_operands([memref, *indices], types, parser.pos)
        return cls.create(operands=operands, properties=cls.hints(is_write, locality))

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_operand(self.memref)
        with printer.in_square_brackets():
            printer.print_list(self.indices, printer.print_operand)
        access = self._ACCESSES[bool(self.isWrite.value.data)]
        printer.print_string(f", {access}, locality<{self.localityHint.value.data}>, data : ")
        printer.print_attribute(self.memref.type)


_CASTS = ("trunci", "extsi", "extui", "sitofp", "uitofp", "fptosi", "fptoui")
_FAMILIES = {"cmpi": _Compare, "cmpf": _Compare, "select": _Select} | dict.fromkeys(_CASTS, _Cast)
_OURS: list[type[Operation]] = [
    RemF,
    Prefetch,
    *(
        irdl_op_definition(type(name.capitalize(), (family,), {"name": f"arith.{name}"}))
        for name, family in _FAMILIES.items()
    ),
]


@cache
def completed(name: str) -> Dialect:
    """xDSL's dialect of this name, with the ops above or those of `gpu` or `structured`."""
    from xdsl.dialects import get_all_dialects

    stock, ours = get_all_dialects()[name](), Dialect(name, _OURS)
    if name == "gpu":
        from ge_mlir.dialects.gpu import ADDITIONS as ours
    elif name in ("linalg", "tensor"):
        from ge_mlir.dialects.structured import ADDITIONS as ours
    every = (*stock.operations, *ours.operations)
    ops = {op.name: op for op in every if op.name.startswith(f"{name}.")}
    return Dialect(name, list(ops.values()), [*stock.attributes, *ours.attributes])
