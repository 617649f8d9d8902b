"""Which memory each tensor of a fused function is in, and when that memory is allocated.

A function with dynamic sizes runs in phases. Each starts with a `ge.plan`, which computes sizes,
checks them, and allocates an arena for the tensors that are born in the phase. A new one starts
where sizes are read from the data, and wherever control flow enters or leaves a region.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, BlockArgument, Operation, OpResult, SSAValue

from ge_mlir.analysis.arenas import plan_arena, plan_dynamic_arena
from ge_mlir.analysis.groups import is_sized, measured_names
from ge_mlir.analysis.sizes import is_bound_function, typical_sizes
from ge_mlir.analysis.storage import changed_rows, is_control_flow, lifetimes, place_values
from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.regions import yielded
from ge_mlir.dialects.ge.signature import LEADING_AXIS, output_attrs, returned
from ge_mlir.runtime.abi import ALIGNMENT
from ge_mlir.runtime.executable import Allocation, Pointer
from ge_mlir.support.errors import GeError
from ge_mlir.tensors.shapes import round_up
from ge_mlir.tensors.size_text import size_name
from ge_mlir.tensors.symbolic import Dim, value_at, variable

_LONGEST_OFFSET = 32
"""In characters. A longer formula gets a name."""


@dataclass(eq=False)
class Phase:
    offsets: dict[str, Dim] = field(default_factory=dict)
    allocations: list[Allocation] = field(default_factory=list)


def size_in_bytes(value: SSAValue) -> Dim:
    spec = ge.spec_of(value)
    return spec.size * spec.dtype.size


class MemoryPlan:
    def __init__(self, function: FuncOp) -> None:
        block = function.body.block
        self.is_dynamic = is_bound_function(function)
        self.places = place_values(block)
        self.phases: dict[Operation, Phase] = {}
        """The phase that each op runs in. That of a region's terminator is the region's last."""
        self.arena_bytes = 0
        self._typical = typical_sizes(function)
        self._names = set(self._typical)
        self._homes: dict[SSAValue, Pointer] = {}
        self._arenas = 0
        births: dict[SSAValue, Phase] = {}
        for op in self._in_phases(block):
            for value in filter(self.places.__contains__, op.results):
                births.setdefault(self.places[value].root, self.phases[op])
        self._place_outputs(function, births)
        spans: dict[Phase, dict[SSAValue, tuple[int, int]]] = {}
        for root, span in lifetimes(block, self.places).items():
            if root in self._homes or _is_given(root):
                continue
            if measured_names(root):  # it is allocated by the step that finds its size
                self._homes[root] = Pointer("arena", self._new_arena(), 0)
            else:
                spans.setdefault(births[root], {})[root] = span
        for phase, own in spans.items():
            self._place_in_arena(own, phase)

    def home(self, value: SSAValue) -> Pointer | None:
        """Where `value` starts; None for a constant."""
        if not is_sized(value):
            return self._homes[value]
        place = self.places[value]
        root, offset = place.root, place.offset * ge.spec_of(value).dtype.size
        if isinstance(root, BlockArgument):
            return Pointer("input", root.index, offset)
        home = self._homes.get(root)
        return home and home._replace(offset=home.offset + offset)

    def new_name(self, stem: str) -> str:
        self._names.add(name := size_name(stem, self._names))
        return name

    def _in_phases(self, block: Block) -> Iterator[Operation]:
        phase, is_fresh = Phase(), True
        if not self.is_dynamic and self.phases:
            phase = next(iter(self.phases.values()))
        for op in block.ops:
            if isinstance(op, ge.ReadSizes) and not is_fresh:
                phase, is_fresh = Phase(), True
            self.phases[op] = phase
            is_fresh &= not isinstance(op, ge.FusionGroup)
            yield op
            if is_control_flow(op):
                for region in op.regions:
                    yield from self._in_phases(region.block)
                phase, is_fresh = Phase() if self.is_dynamic else phase, True

    def _place_outputs(self, function: FuncOp, births: dict[SSAValue, Phase]) -> None:
        """Have an output written in place where that can be. The others are copied at the end."""
        last = self.phases[list(function.body.block.ops)[-1]]
        for index, (value, attrs) in enumerate(
            zip(returned(function), output_attrs(function), strict=True)
        ):
            if not is_sized(value):
                self._homes[value] = Pointer("output", index, 0)
                continue
            if LEADING_AXIS in attrs:
                self._place_state(value, index, births)
                continue
            root, phase = self.places[value].root, last
            is_free = not (root in self._homes or _is_given(root) or measured_names(root))
            if is_free and (root is value or births[root] is last):
                self._homes[root], phase = Pointer("output", index, 0), births[root]
            phase.allocations.append(Allocation("output", index, ge.dims_of(value)))

    def _place_state(self, value: SSAValue, index: int, births: dict[SSAValue, Phase]) -> None:
        """Place state that is updated in place. Each branch of an If allocates it for itself."""
        self._homes[value] = Pointer("output", index, 0)
        if isinstance(value, OpResult) and isinstance(value.op, ge.If):
            for region in value.op.regions:
                self._place_state(yielded(region)[value.index], index, births)
            return
        if not self.is_dynamic or value not in births or self.places[value].root is not value:
            raise GeError(
                f"expected output {index} to be planned, in memory of its own, as it is state"
            )
        shape = ge.dims_of(value)
        births[value].allocations.append(Allocation("output", index, shape, changed_rows(value)))

    def _place_in_arena(self, spans: dict[SSAValue, tuple[int, int]], phase: Phase) -> None:
        def named(offset: Dim) -> Dim:
            if len(repr(offset)) > _LONGEST_OFFSET and offset not in names:
                names[offset] = variable(name := self.new_name(f"at{len(self._names)}"))
                phase.offsets[name] = offset
            return names.get(offset, offset)

        names: dict[Dim, Dim] = {}
        sizes = {root: round_up(size_in_bytes(root), ALIGNMENT) for root in spans}
        number = self._new_arena()
        if self.is_dynamic:
            typical = lambda size: value_at(size, self._typical, 1)  # noqa: E731
            offsets, size = plan_dynamic_arena(spans, sizes, typical, named)
            phase.allocations.append(Allocation("arena", number, (size,)))
        else:
            fixed, self.arena_bytes = plan_arena(
                spans, {r: value_at(n, {}) for r, n in sizes.items()}
            )
            offsets = dict(fixed)
        self._homes |= {root: Pointer("arena", number, at) for root, at in offsets.items()}

    def _new_arena(self) -> int:
        self._arenas += 1
        return self._arenas - 1


def _is_given(root: SSAValue) -> bool:
    return isinstance(root, BlockArgument) or isinstance(root.owner, ge.Const | ge.Sizes)
