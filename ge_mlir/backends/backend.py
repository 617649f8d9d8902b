"""The interface of a target. All targets share the rules for each op, and bring their own loops."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Generic, TypeVar

from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue

from ge_mlir.analysis.groups import (
    anchors,
    data_operands,
    epilogue_end,
    is_attention,
    is_sized,
    measured_names,
    unknown_structure,
)
from ge_mlir.backends.emit.frame import KernelFrame
from ge_mlir.backends.emit.kernel import Kernel
from ge_mlir.backends.fused.elements import FORMULAS, GENERAL, INDEX_MAPS, Elements, LoweringRules
from ge_mlir.backends.fused.rules.reductions import REDUCTIONS, Reduction
from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.regions import yielded
from ge_mlir.support.errors import GeError

MachineT = TypeVar("MachineT")


def _lower_user_kernel(elements: Elements, op: ge.Foreign, _: object) -> None:
    from ge_mlir.backends.fused.user_kernels import lower_user_kernel  # it needs NumPy

    lower_user_kernel(elements, op)


def _on_every_target() -> LoweringRules[Any]:
    rules: LoweringRules[Any] = LoweringRules()
    rules.add(ge.Foreign, when=lambda op: op.has_kernel)(_lower_user_kernel)
    return rules


@dataclass(frozen=True)
class Schedules(Generic[MachineT]):
    """The loops for each form of group. The last argument is the back end's view of its machine."""

    map: Callable[[Elements, MachineT], None]
    """For a group with no anchor."""
    rows: Callable[[Elements, Reduction, SSAValue, MachineT], None]
    attention: Callable[[Elements, Sequence[Any], MachineT], None]
    others: LoweringRules[Callable[[Elements, Any, MachineT], None]] = field(
        default_factory=_on_every_target
    )
    """For every other anchor."""

    def lower(
        self, group: ge.FusionGroup, frame: KernelFrame, machine: MachineT, name: str
    ) -> FuncOp:
        elements = Elements(Kernel(group, frame))
        match anchors(group):
            case _ if not ge.spec_of(elements.kernel.root).size:
                pass
            case []:
                self.map(elements, machine)
            case [anchor] if schedule := self.others.find(anchor):
                schedule(elements, anchor, machine)
            case [anchor] if rule := REDUCTIONS.find(anchor):
                self.rows(elements, rule(anchor), anchor.results[0], machine)
            case several:
                self.attention(elements, several, machine)
        return frame.finish(name)


class Backend(ABC):
    """A target to compile for, with every setting that a kernel depends on besides its group.

    A subclass is a frozen dataclass: it is sent to workers, and its `repr` keys the cache.
    """

    schedules: ClassVar[Schedules[Any]]
    takes_sizes: ClassVar[bool] = False
    """Whether its kernels can take their sizes at run time."""

    @property
    @abstractmethod
    def name(self) -> str:
        """The name by which `find_backend` finds it."""

    @property
    @abstractmethod
    def triple(self) -> str:
        """The LLVM target triple of the code that `generate` gives."""

    @property
    def features(self) -> tuple[str, ...]:
        """The processor features that the code needs."""
        return ()

    def for_graph(self, function: FuncOp) -> Backend:
        """The same target, without the features that this graph's code has no use for."""
        return self

    def with_tiles(self, choose: Callable[..., Any]) -> Backend:
        """The same target, where a user's function chooses the tile of each product."""
        raise GeError(f"the target '{self.name}' has no register tiles to choose")

    # Lowering

    def has_kernel(self, op: Operation) -> bool:
        """Whether `op` can be part of a kernel. Any other runs by NumPy."""
        return self.why_no_kernel(op) is None

    def why_no_kernel(self, op: Operation) -> str | None:
        if not isinstance(op, ge.GeOp):
            return "it is not an op of the ge dialect"
        has_formulas = all(map(is_sized, (*op.operands, *op.results)))
        if not has_formulas or any(map(measured_names, op.results)):
            return "a shape is known only at run time, or a type is not modelled"
        if op.regions:
            return "it has no lowering in this form"
        if port := unknown_structure(op):
            return f"its operand '{port}' is not a constant"
        if not all(ge.spec_of(value).size for value in (*data_operands(op), *op.results[:1])):
            return "a tensor is empty"
        if any(result.first_use for result in op.results[1:]):
            return "a result other than its first is read"
        tables = (FORMULAS, INDEX_MAPS, GENERAL, REDUCTIONS, self.schedules.others)
        if not any(rules.find(op) for rules in tables):
            return "it has no lowering in this form"
        return None

    def can_lower(self, group: ge.FusionGroup) -> bool:
        """Whether the group has the form of some schedule, as those of `--fuse-groups` do."""
        results = yielded(group.body)
        if len(results) != 1 or not is_sized(results[0]) or measured_names(group.results[0]):
            return False
        if not ge.spec_of(results[0]).size:
            return True
        for op in group.body.block.ops:
            if not isinstance(op, ge.Const | ge.Yield) and (
                not self.has_kernel(op) or any(map(ge.constant_of, data_operands(op)))
            ):
                return False
        found = anchors(group)
        ends = list(map(epilogue_end, found))
        if ge.constant_of(results[0]) or ends[-1:] not in ([], [*results]):
            return False
        return len(found) < 2 or (len(found) == 3 and is_attention(found, ends[:2]))

    @abstractmethod
    def lower(self, group: ge.FusionGroup, name: str) -> FuncOp:
        """The kernel for a group that `can_lower` accepts."""

    # Code

    @abstractmethod
    def generate(self, kernel: FuncOp, listings: dict[str, str | FuncOp] | None = None) -> bytes:
        """The kernel's code. `listings` gains each form on the way, by its dump file's name."""

    def support_code(self) -> Sequence[bytes]:
        """The object code that a program needs besides its kernels."""
        return ()
