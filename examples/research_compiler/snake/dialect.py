"""The `snake` dialect, in plain xDSL."""

from typing import ClassVar

from xdsl.dialects.builtin import FloatAttr, IntegerAttr, TensorType, f32
from xdsl.ir import Dialect, SSAValue
from xdsl.irdl import (
    IRDLOperation,
    VarConstraint,
    irdl_op_definition,
    irdl_to_attr_constraint,
    operand_def,
    prop_def,
    result_def,
    traits_def,
)
from xdsl.traits import Pure
from xdsl.utils.exceptions import VerifyException


@irdl_op_definition
class Activate(IRDLOperation):
    """x + sin(frequency * x)² / frequency."""

    name = "snake.activate"

    T: ClassVar = VarConstraint("T", irdl_to_attr_constraint(TensorType))

    x = operand_def(T)
    y = result_def(T)
    frequency = prop_def(FloatAttr)

    traits = traits_def(Pure())
    assembly_format = "$x `frequency` $frequency attr-dict `on` type($x)"

    def __init__(self, x: SSAValue, frequency: FloatAttr | float) -> None:
        if not isinstance(frequency, FloatAttr):
            frequency = FloatAttr(frequency, f32)
        super().__init__(operands=[x], result_types=[x.type], properties={"frequency": frequency})

    def verify_(self) -> None:
        if self.frequency.value.data == 0:
            raise VerifyException("expected a frequency other than 0")


@irdl_op_definition
class Envelope(IRDLOperation):
    """The loudness of each row of x after every `hop` samples. It fades by `decay` at each one."""

    name = "snake.envelope"

    x = operand_def(TensorType)
    y = result_def(TensorType)
    hop = prop_def(IntegerAttr)
    decay = prop_def(FloatAttr)

    traits = traits_def(Pure())
    assembly_format = "$x `hop` $hop `decay` $decay attr-dict `on` type($x) `->` type($y)"


SNAKE = Dialect("snake", [Activate, Envelope])
