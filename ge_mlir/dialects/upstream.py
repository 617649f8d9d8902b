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
    I64,
    BoolAttr,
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
    ParsePropInAttrDict,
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
from xdsl.utils.exceptions import VerifyException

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


class _VectorAccess(IRDLOperation):
    """xDSL's own lack `alignment`: the bytes that the address is promised to be a multiple of."""

    alignment = opt_prop_def(IntegerAttr[I64])
    nontemporal = opt_prop_def(BoolAttr, default_value=BoolAttr.from_bool(False))

    irdl_options = (ParsePropInAttrDict(),)

    def _check(self, base: Any, indices: Sequence[object], vector: Any) -> None:
        if base.element_type != vector.element_type or base.get_num_dims() != len(indices):
            raise VerifyException(f"expected an index for each axis, and the elements of {base}")
        if self.alignment is not None and max(self.alignment.value.data, 0).bit_count() != 1:
            raise VerifyException(
                f"expected an alignment that is a power of two, found {self.alignment.value.data}"
            )


@irdl_op_definition
class VectorLoad(_VectorAccess):
    name = "vector.load"

    base = operand_def(MemRefType)
    indices = var_operand_def(IndexType)
    result = result_def(VectorType)

    assembly_format = "$base `[` $indices `]` attr-dict `:` type($base) `,` type($result)"

    def verify_(self) -> None:
        self._check(self.base.type, self.indices, self.result.type)


@irdl_op_definition
class VectorStore(_VectorAccess):
    name = "vector.store"

    vector = operand_def(VectorType)
    base = operand_def(MemRefType)
    indices = var_operand_def(IndexType)

    assembly_format = (
        "$vector `,` $base `[` $indices `]` attr-dict `:` type($base) `,` type($vector)"
    )

    def verify_(self) -> None:
        self._check(self.base.type, self.indices, self.vector.type)


@irdl_op_definition
class ShapeCast(IRDLOperation):
    """The same lanes, in the same order, under another shape."""

    name = "vector.shape_cast"

    source = operand_def(VectorType)
    result = result_def(VectorType)

    traits = traits_def(Pure())
    assembly_format = "$source attr-dict `:` type($source) `to` type($result)"

    def verify_(self) -> None:
        source: Any = self.source.type
        result = self.result.type
        if (source.element_type, source.element_count()) != (
            result.element_type,
            result.element_count(),
        ):
            raise VerifyException(f"expected the lanes of {source}, found {result}")


@irdl_op_definition
class Atomic(IRDLOperation):
    """Combines `value` into an element, and gives what that held. It acquires and releases."""

    name = "memref.atomic_rmw"

    value = operand_def()
    memref = operand_def(MemRefType)
    indices = var_operand_def(IndexType)
    kind = prop_def(IntegerAttr[I64])
    result = result_def()

    KINDS: ClassVar = (
        *("addf", "addi", "andi", "assign", "maximumf", "maxnumf", "maxs", "maxu"),
        *("minimumf", "minnumf", "mins", "minu", "mulf", "muli", "ori", "xori"),
    )
    ADD: ClassVar = {"kind": IntegerAttr(KINDS.index("addi"), i64)}

    def verify_(self) -> None:
        memref: Any = self.memref.type
        if not self.value.type == self.result.type == memref.element_type:
            raise VerifyException(f"expected a value and a result of the elements of {memref}")
        if self.kind.value.data not in range(len(self.KINDS)):
            raise VerifyException(f"expected a kind of atomic op, found {self.kind.value.data}")

    @classmethod
    def parse(cls, parser: Parser) -> Atomic:
        kind = IntegerAttr(cls.KINDS.index(parser.parse_keyword_in(cls.KINDS)), i64)
        value = parser.parse_unresolved_operand()
        parser.parse_punctuation(",")
        memref = parser.parse_unresolved_operand()
        with parser.in_square_brackets():
            indices = _parse_operands(parser)
        parser.parse_punctuation(":")
        type = parser.parse_function_type()
        types = [*type.inputs, *[IndexType()] * len(indices)]
        operands = parser.resolve_operands([value, memref, *indices], types, parser.pos)
        return cls.create(
            operands=operands, result_types=type.outputs.data, properties={"kind": kind}
        )

    def print(self, printer: Printer) -> None:
        printer.print_string(f" {self.KINDS[self.kind.value.data]} ")
        printer.print_list([self.value, self.memref], printer.print_operand)
        with printer.in_square_brackets():
            printer.print_list(self.indices, printer.print_operand)
        printer.print_string(" : ")
        printer.print_function_type([self.value.type, self.memref.type], [self.result.type])


_CASTS = ("trunci", "extsi", "extui", "sitofp", "uitofp", "fptosi", "fptoui")
_FAMILIES = {"cmpi": _Compare, "cmpf": _Compare, "select": _Select} | dict.fromkeys(_CASTS, _Cast)
_OURS: list[type[Operation]] = [
    RemF,
    Prefetch,
    VectorLoad,
    VectorStore,
    ShapeCast,
    Atomic,
    *(
        irdl_op_definition(type(name.capitalize(), (family,), {"name": f"arith.{name}"}))
        for name, family in _FAMILIES.items()
    ),
]


@cache
def completed(name: str) -> Dialect:
    """xDSL's dialect of this name, with the ops above or those of `dialects.gpu`; or `nvgpu`."""
    from xdsl.dialects import get_all_dialects

    if name == "nvgpu":
        from ge_mlir.dialects.nvgpu import NVGPU

        return NVGPU
    stock, ours = get_all_dialects()[name](), Dialect(name, _OURS)
    if name == "gpu":
        from ge_mlir.dialects.gpu import ADDITIONS as ours
    every = (*stock.operations, *ours.operations)
    ops = {op.name: op for op in every if op.name.startswith(f"{name}.")}
    return Dialect(name, list(ops.values()), [*stock.attributes, *ours.attributes])
