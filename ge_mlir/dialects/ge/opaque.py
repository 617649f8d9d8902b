"""Nodes and types of other formats that the dialect carries without modelling them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeGuard

from xdsl.ir import Data, Operation, TypeAttribute
from xdsl.irdl import irdl_attr_definition, traits_def
from xdsl.parser import AttrParser
from xdsl.printer import Printer
from xdsl.traits import IsolatedFromAbove, RecursiveMemoryEffect

from ge_mlir.dialects.ge.base import GeOp
from ge_mlir.dialects.ge.fields import (
    BOOL,
    DICTIONARY,
    INTS,
    STRING,
    STRINGS,
    Body,
    attr,
    optional_attr,
    variadic_operand,
    variadic_result,
)
from ge_mlir.dialects.ge.location import error_at
from ge_mlir.dialects.ge.origin import OPSET as OPSET
from ge_mlir.dialects.ge.origin import onnx_opset as onnx_opset
from ge_mlir.dialects.ge.regions import infer_region, run_block
from ge_mlir.support.errors import GeError, counted, require
from ge_mlir.support.lazy import Array
from ge_mlir.tensors.dtypes import DTypes
from ge_mlir.tensors.shapes import Spec


@irdl_attr_definition
class OpaqueType(Data[str], TypeAttribute):
    """`!ge.opaque<"...">`: a string tensor, a sequence or the like; empty if nothing is known."""

    name = "ge.opaque"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> str:
        with parser.in_angle_brackets():
            return parser.parse_str_literal()

    def print_parameter(self, printer: Printer) -> None:
        with printer.in_angle_brackets():
            printer.print_string_literal(self.data)


class ForeignNode(GeOp):
    """A node that keeps its own type, domain and attributes, and is exported as it came.

    `absent_inputs` and `absent_outputs` are the positions of the optional ones that it left out.
    Its last operands are the outer values that its subgraphs read under the names in `captures`.
    """

    extension = True

    inputs = variadic_operand(DTypes.STORED)
    outputs = variadic_result()
    type = attr(STRING)
    domain = attr(STRING, "")
    attrs = optional_attr(DICTIONARY)
    absent_inputs = attr(INTS, ())
    absent_outputs = attr(INTS, ())
    captures = attr(STRINGS, ())

    @property
    def full_type(self) -> str:
        """The type with its domain, if it has one, such as `com.microsoft.Attention`."""
        return f"{self.domain}.{self.type}" if self.domain else self.type


class Opaque(ForeignNode):
    """A node that the dialect does not model. It takes any types, and cannot be evaluated.

    `pure` says that the same operands give the same results; an unknown or random node is not.
    `fault` says why a node in a branch or a loop cannot take its operands, and so fails if it runs.
    """

    name = "ge.Opaque"
    traits = traits_def()

    pure = attr(BOOL, False)
    fault = attr(STRING, "")

    @property
    def is_pure(self) -> bool:
        return self.pure

    def failure(self) -> GeError:
        """The error of a node that has a `fault`."""
        return error_at(self, f"stands for a '{self.full_type}' that fails: {self.fault}")

    def infer(self, inputs: tuple[Spec, ...]) -> list[Spec]:
        return []

    def check(self) -> None:
        self.check_structure()
        expected = f"an operand for each of {counted(len(self.captures), 'capture')}"
        require(len(self.operands) >= len(self.captures), expected, len(self.operands))

    def run(self, operands: Sequence[Array]) -> list[Array]:
        if self.fault:
            raise self.failure()
        if self.pure and not self.results:
            return []
        reason = f"'{self.full_type}' is not modelled"
        raise error_at(self, f"has no NumPy reference: {reason}")


class Composite(ForeignNode):
    """A node that is defined by other ops, such as Attention. The region is that definition.

    It is evaluated by its region, and may be replaced by it; left alone, it exports as one node.
    """

    name = "ge.Composite"
    traits = traits_def(RecursiveMemoryEffect(), IsolatedFromAbove())

    body = Body()

    def infer(self, inputs: tuple[Spec, ...]) -> list[Spec]:
        return infer_region(self.body, inputs)

    def evaluate(self, inputs: tuple[Array, ...]) -> list[Array]:
        return run_block(self.body.block, inputs)

    def run(self, operands: Sequence[Array]) -> list[Array]:
        return self.evaluate(tuple(operands))


def is_onnx_node(op: Operation) -> TypeGuard[Opaque]:
    """Whether `op` is an unmodelled node of an ONNX model, for which a rule might yet be found."""
    return isinstance(op, Opaque) and not op.fault and onnx_opset(op) is not None


def holds_onnx_nodes(root: Operation) -> bool:
    return any(map(is_onnx_node, root.walk()))
