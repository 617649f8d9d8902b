"""The part of upstream's `gpu` dialect that kernels use, in upstream's syntax.

xDSL lacks some of it, and has the rest in the generic form only.
"""

from __future__ import annotations

from enum import auto
from typing import Any

from xdsl.dialects.builtin import IndexType, IntegerAttr, MemRefType, i1, i32
from xdsl.dialects.gpu import DimensionAttr, DimensionEnum
from xdsl.dialects.utils import EnumAttribute
from xdsl.ir import Attribute, Dialect, SpacedOpaqueSyntaxAttribute
from xdsl.irdl import (
    IRDLOperation,
    irdl_attr_definition,
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
)
from xdsl.parser import AttrParser, Parser
from xdsl.printer import Printer
from xdsl.traits import Pure
from xdsl.utils.str_enum import StrEnum


class AddressSpace(StrEnum):
    GLOBAL = auto()
    WORKGROUP = auto()
    PRIVATE = auto()


@irdl_attr_definition
class AddressSpaceAttr(EnumAttribute[AddressSpace]):
    name = "gpu.address_space"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> AddressSpace:
        with parser.in_angle_brackets():
            return parser.parse_str_enum(AddressSpace)

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f"<{self.data}>")


class ShuffleMode(StrEnum):
    XOR = auto()
    UP = auto()
    DOWN = auto()
    IDX = auto()


@irdl_attr_definition
class ShuffleModeAttr(EnumAttribute[ShuffleMode], SpacedOpaqueSyntaxAttribute):
    name = "gpu.shuffle_mode"


WORKGROUP = AddressSpaceAttr(AddressSpace.WORKGROUP)
X = DimensionAttr(DimensionEnum.X)
XOR = ShuffleModeAttr(ShuffleMode.XOR)


def is_shared(type: Attribute) -> bool:
    return isinstance(type, MemRefType) and type.memory_space == WORKGROUP


class _Coordinate(IRDLOperation):
    dimension = prop_def(DimensionAttr)
    upper_bound = opt_prop_def(IntegerAttr[IndexType])
    result = result_def(IndexType)

    traits = traits_def(Pure())

    @classmethod
    def parse(cls, parser: Parser) -> Any:
        properties: dict[str, Attribute] = {
            "dimension": DimensionAttr(parser.parse_str_enum(DimensionEnum))
        }
        if parser.parse_optional_keyword("upper_bound"):
            properties["upper_bound"] = IntegerAttr(parser.parse_integer(), IndexType())
        attributes = parser.parse_optional_attr_dict()
        return cls.create(result_types=[IndexType()], properties=properties, attributes=attributes)

    def print(self, printer: Printer) -> None:
        printer.print_string(f" {self.dimension.data}")
        if self.upper_bound is not None:
            printer.print_string(f" upper_bound {self.upper_bound.value.data}")
        printer.print_op_attributes(self.attributes)


@irdl_op_definition
class Barrier(IRDLOperation):
    """Waits for every thread of the block, and makes what they wrote visible."""

    name = "gpu.barrier"
    assembly_format = "attr-dict"


@irdl_op_definition
class DynamicSharedMemory(IRDLOperation):
    name = "gpu.dynamic_shared_memory"

    memory = result_def(MemRefType)

    traits = traits_def(Pure())
    assembly_format = "attr-dict `:` type($memory)"


@irdl_op_definition
class Shuffle(IRDLOperation):
    """`value` as another thread of the warp has it."""

    name = "gpu.shuffle"

    value = operand_def()
    offset = operand_def(i32)
    width = operand_def(i32)
    mode = prop_def(ShuffleModeAttr)
    result = result_def()
    valid = result_def(i1)

    @classmethod
    def parse(cls, parser: Parser) -> Shuffle:
        mode = ShuffleModeAttr(parser.parse_str_enum(ShuffleMode))
        operands = parser.parse_comma_separated_list(
            parser.Delimiter.NONE, parser.parse_unresolved_operand
        )
        attributes = parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        type = parser.parse_type()
        return cls.create(
            operands=parser.resolve_operands(operands, [type, i32, i32], parser.pos),
            result_types=[type, i1],
            properties={"mode": mode},
            attributes=attributes,
        )

    def print(self, printer: Printer) -> None:
        printer.print_string(f" {self.mode.data} ")
        printer.print_list(self.operands, printer.print_operand)
        printer.print_op_attributes(self.attributes)
        printer.print_string(" : ")
        printer.print_attribute(self.value.type)


_COORDINATES: list[type[IRDLOperation]] = [
    irdl_op_definition(type(name.title().replace("_", ""), (_Coordinate,), {"name": f"gpu.{name}"}))
    for name in ("thread_id", "block_id", "block_dim", "grid_dim")
]
ADDITIONS = Dialect(
    "gpu",
    [*_COORDINATES, Barrier, DynamicSharedMemory, Shuffle],
    [AddressSpaceAttr, ShuffleModeAttr],
)
