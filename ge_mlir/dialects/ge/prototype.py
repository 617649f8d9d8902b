"""An op's ports and attributes as a table, and the IRDL definition that follows from it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from xdsl import irdl
from xdsl.ir import OpTraits

from ge_mlir.dialects.ge.fields import REQUIRED, Arity, Attr, Bodies, Body, Field, Input, Output
from ge_mlir.support.errors import GeError, counted, require

SEGMENTS = "operandSegmentSizes"
"""MLIR's property for the number of operands at each port. Ops carry it only where the number
of operands does not tell: when an optional operand is absent and a later one is given."""


@dataclass(frozen=True)
class Prototype:
    """The ports, attributes and regions of an op class, in order."""

    inputs: tuple[Input[Any], ...]
    outputs: tuple[Output[Any], ...]
    attrs: dict[str, Attr[Any]]
    bodies: tuple[Body | Bodies, ...]

    @staticmethod
    def of_class(cls: type) -> Prototype:
        """Collect a class's fields: its bases' first, and one declared again in its old place.

        Attributes that GE lacks come last.
        """
        members = {
            name: member for base in cls.__mro__[::-1] for name, member in vars(base).items()
        }
        fields = [member for member in members.values() if isinstance(member, Field)]
        attrs = [field for field in fields if isinstance(field, Attr)]
        return Prototype(
            tuple(field for field in fields if isinstance(field, Input)),
            tuple(field for field in fields if isinstance(field, Output)),
            {field.name: field for field in sorted(attrs, key=lambda field: field.extension)},
            tuple(field for field in fields if isinstance(field, Body | Bodies)),
        )

    @cached_property
    def is_fixed(self) -> bool:
        return all(port.arity is Arity.ONE for port in self.inputs)

    @cached_property
    def required_outputs(self) -> int:
        return sum(port.arity is Arity.ONE for port in self.outputs)

    @cached_property
    def stated(self) -> dict[str, Any]:
        """The defaults of the attributes that are always stored. Pass them to get GE's op."""
        return {name: field.default for name, field in self.attrs.items() if field.stated}

    def segments(self, operands: int) -> tuple[int, ...]:
        """How that many operands divide among the ports, optional ones filled from the front."""
        if operands not in self._segments:
            self._segments[operands] = self._divide(operands)
        return self._segments[operands]

    @cached_property
    def _segments(self) -> dict[int, tuple[int, ...]]:
        return {}

    def _divide(self, operands: int) -> tuple[int, ...]:
        _check_count(self.inputs, operands, "operand")
        spare = operands - sum(port.arity is Arity.ONE for port in self.inputs)
        sizes = []
        for port in self.inputs:
            if port.arity is Arity.ONE:
                sizes.append(1)
            else:
                sizes.append(spare if port.arity is Arity.MANY else min(spare, 1))
                spare -= sizes[-1]
        return tuple(sizes)

    def check_segments(self, sizes: Sequence[int], operands: int) -> None:
        allowed = {Arity.ONE: (1,), Arity.OPTIONAL: (0, 1), Arity.MANY: range(operands + 1)}
        fits = len(sizes) == len(self.inputs) and sum(sizes) == operands
        require(
            fits and all(n in allowed[p.arity] for n, p in zip(sizes, self.inputs, strict=True)),
            f"'{SEGMENTS}' to divide {counted(operands, 'operand')} among the ports",
            list(sizes),
        )

    def check_results(self, results: int) -> None:
        _check_count(self.outputs, results, "result")

    def check_regions(self, regions: int) -> None:
        if any(isinstance(body, Bodies) for body in self.bodies):
            require(regions, "at least 1 region", 0)
        else:
            require(regions == len(self.bodies), counted(len(self.bodies), "region"), regions)

    def irdl(self, name: str, traits: OpTraits) -> irdl.OpDef:
        anything = irdl.AnyAttr()
        operand_defs = {
            Arity.ONE: irdl.OperandDef,
            Arity.OPTIONAL: irdl.OptOperandDef,
            Arity.MANY: irdl.VarOperandDef,
        }
        result_defs = {
            Arity.ONE: irdl.ResultDef,
            Arity.OPTIONAL: irdl.OptResultDef,
            Arity.MANY: irdl.VarResultDef,
        }
        definition = irdl.OpDef(name, traits=traits)
        definition.operands = [(p.name, operand_defs[p.arity](anything)) for p in self.inputs]
        definition.results = [(p.name, result_defs[p.arity](anything)) for p in self.outputs]
        definition.regions = [
            (
                body.name,
                irdl.SingleBlockRegionDef() if isinstance(body, Body) else irdl.VarRegionDef(),
            )
            for body in self.bodies
        ]
        for field in self.attrs.values():
            kind = irdl.PropertyDef if field.default is REQUIRED else irdl.OptPropertyDef
            definition.properties[field.name] = kind(anything)
        if sum(port.arity is not Arity.ONE for port in self.inputs) > 1:
            definition.options.append(irdl.AttrSizedOperandSegments(as_property=True))
            definition.properties[SEGMENTS] = irdl.OptPropertyDef(anything)
        return definition


def _check_count(ports: Sequence[Input[Any] | Output[Any]], found: int, noun: str) -> None:
    least = sum(port.arity is Arity.ONE for port in ports)
    if any(port.arity is Arity.MANY for port in ports):
        if found >= least:
            return
        expected = f"at least {counted(least, noun)}"
    elif least <= found <= len(ports):
        return
    else:
        expected = (
            counted(least, noun) if least == len(ports) else f"{least} to {len(ports)} {noun}s"
        )
    raise GeError(f"expected {expected}, found {found}")
