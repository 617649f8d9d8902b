"""Computing any element of any value in a group, by pulling from the ops that define it.

This is what fuses: a schedule asks for elements, and never sees which ops make them.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, TypeAlias, TypeVar

from xdsl.ir import BlockArgument, Operation, SSAValue

from ge_mlir.analysis.groups import data_operands, keeps_order, members
from ge_mlir.backends.emit.indexing import (
    ZERO,
    Index,
    Indices,
    broadcast_indices,
    delinearize,
    dot,
    linearize,
)
from ge_mlir.backends.emit.kernel import Kernel
from ge_mlir.backends.emit.memory import Memref, computed_as, rounded_to
from ge_mlir.backends.emit.values import Val, constant
from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.halves import UNROUNDED
from ge_mlir.runtime.abi import KernelFault
from ge_mlir.tensors.symbolic import Dim

RuleT = TypeVar("RuleT")
Source: TypeAlias = Callable[[Indices], Val]


@dataclass
class LoweringRules(Generic[RuleT]):
    """Lowering rules by op class. A rule for a family's base class serves the whole family."""

    _rules: dict[type, tuple[RuleT, Callable[[Any], object] | None]] = field(default_factory=dict)

    def add(
        self, *classes: type, when: Callable[[Any], object] | None = None
    ) -> Callable[[RuleT], RuleT]:
        def register(rule: RuleT) -> RuleT:
            self._rules.update(dict.fromkeys(classes, (rule, when)))
            return rule

        return register

    def find(self, op: Operation) -> RuleT | None:
        for cls in type(op).__mro__:
            # A subclass with a reference of its own means something else, so it inherits no rule.
            if cls in self._rules and getattr(cls, "evaluate", None) is getattr(
                type(op), "evaluate", None
            ):
                rule, when = self._rules[cls]
                return rule if when is None or when(op) else None
        return None


FORMULAS: LoweringRules[Callable[..., Val]] = LoweringRules()
"""`rule(op, *elements)`: an element from the operands' elements at the same place."""
INDEX_MAPS: LoweringRules[Callable[[Any, Indices], Indices]] = LoweringRules()
"""`rule(op, indices)`: where in its one data operand the op finds an element."""
GENERAL: LoweringRules[Callable[[Elements, Any, Indices], Val]] = LoweringRules()
"""`rule(elements, op, indices)`: an element, by any means."""


def reshaped(indices: Indices, source: Sequence[Dim], target: Sequence[Dim]) -> Indices:
    return indices if [*source] == [*target] else delinearize(linearize(indices, source), target)


class Elements:
    """Emits the code for any element of any value in a fusion group."""

    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel
        self.builder = kernel.builder
        self.sources: dict[SSAValue, Source] = {}
        """Values that the schedule computes itself."""
        self.addresses: list[Index] = []
        """Every place in an operand that has been read."""
        self._known: dict[tuple[SSAValue, Indices], Val] | None = None

    def read(self, value: SSAValue, indices: Sequence[Index]) -> Val:
        """The element of `value` at indices that are in bounds; a vector if they have a lane."""
        key = value, tuple(indices)
        if self._known is None:
            self._known = {}
            element = self.read(*key)
            self._known = None
            return element
        if key not in self._known:
            self._known[key] = self._compute(*key)
        return self._known[key]

    def read_broadcast(self, value: SSAValue, indices: Sequence[Index]) -> Val:
        return self.read(value, broadcast_indices(indices, ge.dims_of(value)))

    def _compute(self, value: SSAValue, indices: Indices) -> Val:
        if value in self.sources:
            return self.sources[value](indices)
        if isinstance(value, BlockArgument):
            tensor = self.kernel.operand(value)
            self.addresses.append(dot(indices, tensor.strides))
            return tensor.memory.load(self.addresses[-1])
        element = self._by_rule(value, indices)
        is_copy = INDEX_MAPS.find(value.owner)  # type: ignore[arg-type]
        return element if is_copy else rounded_to(element, ge.spec_of(value).dtype)

    def _by_rule(self, value: SSAValue, indices: Indices) -> Val:
        op = value.owner
        assert isinstance(op, ge.GeOp)
        if index_map := INDEX_MAPS.find(op):
            return self.read(data_operands(op)[0], index_map(op, indices))
        if formula := FORMULAS.find(op):
            return formula(op, *(self.read_broadcast(x, indices) for x in data_operands(op)))
        rule = GENERAL.find(op)
        assert rule is not None, f"{op.name} has no lowering rule"
        return rule(self, op, indices)

    def fail_if(self, condition: Val, fault: KernelFault) -> None:
        self.kernel.frame.fail_if(condition, fault)

    def locate(self, value: SSAValue, indices: Indices) -> tuple[Memref, Index]:
        """The memory and offset of an element of a value that `is_stored`."""
        while isinstance(op := value.owner, Operation):
            index_map = INDEX_MAPS.find(op)
            assert index_map is not None
            value, indices = data_operands(op)[0], index_map(op, indices)
        assert isinstance(value, BlockArgument)
        tensor = self.kernel.operand(value)
        return tensor.memory, dot(indices, tensor.strides)

    def is_stored(self, value: SSAValue) -> bool:
        """Whether nothing but a load from an operand is needed to get its elements."""
        while isinstance(op := value.owner, Operation) and INDEX_MAPS.find(op):
            value = data_operands(op)[0]
        return isinstance(value, BlockArgument)

    def follow(
        self, start: SSAValue, indices: Indices, element: Val, end: SSAValue
    ) -> tuple[Indices, Val]:
        """Take an element of an anchor's result through its epilogue, as far as `end`."""
        if not (isinstance(start.owner, Operation) and UNROUNDED in start.owner.attributes):
            element = rounded_to(element, ge.spec_of(start).dtype)
        self.sources[start] = lambda _: element
        indices = reshaped(indices, ge.dims_of(start), ge.dims_of(end))
        result = self.read(end, indices)
        del self.sources[start]
        return indices, result

    def prefetch(self, anchor: SSAValue, indices: Indices) -> None:
        """Prefetch what `finish` will read in full and write, such as a residual and the result."""
        shape, root = ge.dims_of(anchor), self.kernel.root
        reached = {anchor}
        for op in members(self.kernel.group):
            if reached.intersection(op.operands):
                reached.add(op.results[0])
                for x in data_operands(op):
                    if x not in reached and self.is_stored(x) and keeps_order(op, x):
                        memory, place = self.locate(x, reshaped(indices, shape, ge.dims_of(x)))
                        memory.prefetch(place, locality=3)
        result = self.kernel.result
        place = dot(reshaped(indices, shape, ge.dims_of(root)), result.strides)
        result.memory.prefetch(place, locality=3)

    def trial(self) -> Elements:
        """The same group in a kernel that is thrown away, to learn what some code would be."""
        return Elements(Kernel(self.kernel.group, type(self.kernel.frame)()))

    def epilogue_length(self, anchor: SSAValue) -> int:
        """About how many instructions `finish` takes for an element."""
        trial = self.trial()
        before = trial.builder.op_count
        element = constant(trial.builder, 0, computed_as(ge.spec_of(anchor).dtype))
        trial.finish(anchor, [ZERO] * len(ge.dims_of(anchor)), element)
        return trial.builder.op_count - before - len(trial.builder.literals)

    def finish(self, anchor: SSAValue, indices: Sequence[Index], element: Val) -> None:
        """Apply the epilogue to an element of the anchor's result, and store it."""
        place, result = self.follow(anchor, tuple(indices), element, self.kernel.root)
        self.kernel.result[place] = result
