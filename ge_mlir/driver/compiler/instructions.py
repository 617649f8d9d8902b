"""From a fused function and its kernels' interfaces to a `ge.program`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby, starmap
from typing import Any

from xdsl.dialects import memref
from xdsl.dialects.builtin import StringAttr, SymbolRefAttr, UnitAttr
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue

from ge_mlir.analysis.groups import flops, group_title, groups_in, is_sized, measured_names
from ge_mlir.analysis.storage import is_piece
from ge_mlir.backends.emit.interface import KernelArgument, KernelInterface
from ge_mlir.backends.emit.memory import memref_type
from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.fields import INT, STRINGS
from ge_mlir.dialects.ge.location import NAME
from ge_mlir.dialects.ge.regions import yielded
from ge_mlir.dialects.ge.signature import input_attrs, input_names, packed_attrs, returned
from ge_mlir.dialects.ge.sizes import SIZE, SIZES
from ge_mlir.driver.compiler.memory_plan import MemoryPlan, size_in_bytes
from ge_mlir.runtime.executable import Allocation, Pointer
from ge_mlir.support.errors import GeError, counted, require
from ge_mlir.support.lazy import Array
from ge_mlir.tensors.packing import Packing
from ge_mlir.tensors.shapes import Spec, extent
from ge_mlir.tensors.symbolic import Dim, constant_part, variable
from ge_mlir.tensors.weights import Blob, bytes_of

STRIDES = "ge.strides"
"""On the arguments and results of a NumPy step's function."""


@dataclass(frozen=True)
class PackedBlob(Blob):
    """A constant in the layout that a kernel asks for, packed when it is read."""

    source: Blob
    spec: Spec
    packing: Packing
    size: int

    def packed(self) -> Array:
        return self.packing.apply(self.source.array(self.spec))

    def read(self) -> Array:
        return bytes_of(self.packed())


def check_interface(group: ge.FusionGroup, interface: KernelInterface) -> None:
    """Refuse a kernel, perhaps an edited one, that does not fit the group's tensors."""
    written = {argument.index for argument in interface.arguments if argument.is_result}
    wanted = {index for index, result in enumerate(group.results) if ge.spec_of(result).size}
    require(
        written >= wanted, f"a kernel that writes {counted(len(wanted), 'result')}", len(written)
    )
    names = list(group.sizes or ())
    require(
        [*interface.sizes] == names, f"a kernel that takes the sizes {names}", [*interface.sizes]
    )
    for argument, found in zip(interface.arguments, interface.types, strict=True):
        role, tensors = (
            ("result", group.results) if argument.is_result else ("operand", group.operands)
        )
        require(
            argument.index < len(tensors),
            f"one of the group's {counted(len(tensors), role)}",
            f"{role} {argument.index}",
        )
        if argument.packing.steps and (
            argument.is_result or argument.index not in (group.constants or ())
        ):
            raise GeError(f"{role} {argument.index} is not a constant, so it cannot be packed")
        expected = str(_argument_type(group, argument))
        require(found == expected, f"{role} {argument.index} as {expected}", found)


def _argument_type(group: ge.FusionGroup, argument: KernelArgument) -> Attribute:
    position = argument.index + argument.is_result * len(group.operands)
    spec = ge.spec_of(group.tensors[position])
    if not spec.is_static:
        return memref_type(spec.dtype, None)
    if argument.packing.steps:
        spec = argument.packing.specs(spec)[-1]
        return memref_type(spec.dtype, spec.size)
    return memref_type(spec.dtype, extent(spec.static_shape, group.strides_at(position)))


class ProgramBuilder:
    """Builds the `ge.program` of a fused function. A group with no kernel becomes a NumPy step."""

    def __init__(
        self, function: FuncOp, interfaces: Mapping[ge.FusionGroup, KernelInterface]
    ) -> None:
        block = function.body.block
        self.functions: list[FuncOp] = []
        self.launches: dict[ge.FusionGroup, ge.Launch] = {}
        self._interfaces = interfaces
        self._numbers = {group: number for number, group in enumerate(groups_in(block))}
        self._plan = MemoryPlan(function)
        self._buffers: dict[object, ge.Buffer] = {}
        self._blobs: dict[SSAValue, Blob] = {}
        steps = self._steps(block)
        for index, value in enumerate(returned(function)):
            if self._plan.home(value) != (home := Pointer("output", index, 0)):
                output = self._buffer(home, self._dense_type(value), ge.spec_of(value).size)
                steps.append(memref.CopyOp(self._dense(value), output))
        named = [
            a | {NAME: StringAttr(name)}
            for a, name in zip(input_attrs(function), input_names(function), strict=True)
        ]
        self.program = ge.Program.build(
            properties={
                "sym_name": function.sym_name,
                "function_type": function.function_type,
                "arg_attrs": packed_attrs(named),
                "res_attrs": function.res_attrs,
                "arena_size": INT.encode(self._plan.arena_bytes),
            },
            regions=[Region(Block([*self._buffers.values(), *steps]))],
        )
        self.program.location = function.location

    # Steps

    def _steps(self, block: Block, opening: Sequence[Operation] = ()) -> list[Operation]:
        """The block's steps. `opening` goes at the start of its first plan."""
        steps: list[Operation] = []
        for phase, members in groupby(block.ops, self._plan.phases.__getitem__):
            ops = list(members)
            if self._plan.is_dynamic:
                statements = [*opening, *filter(None, map(self._statement, ops))]
                statements += starmap(_let, phase.offsets.items())
                steps.append(_plan_of([*statements, *map(_allocate, phase.allocations)]))
                opening = ()
            for op in ops:
                if isinstance(op, ge.FusionGroup):
                    steps.append(self._launch(op))
                elif isinstance(op, ge.If):
                    steps.append(self._branch(op))
                elif isinstance(op, ge.While):
                    steps += self._repeat(op)
        return steps

    def _statement(self, op: Operation) -> Operation | None:
        if isinstance(op, ge.ReadSizes) and op.of == "elements":
            names = {"variables": STRINGS.encode(op.variables)}
            return ge.Read.create(operands=[self._dense(op.x)], properties=names)
        return op.clone() if isinstance(op, ge.LetSize | ge.RequireSizes) else None

    def _branch(self, op: ge.If) -> Operation:
        names = {name: name for result in op.results for name in measured_names(result)}
        regions = [
            Region(Block([*self._steps(r.block), *self._copies(yielded(r), op.results, names)]))
            for r in op.regions
        ]
        return ge.Branch.create(operands=[self._dense(op.operands[0])], regions=regions)

    def _repeat(self, op: ge.While) -> list[Operation]:
        # A size that varies changes only once the copies, which count by the old one, are done.
        measured = (name for result in op.results for name in measured_names(result) if name)
        names = {name: self._plan.new_name(f"next_{name}") for name in measured}
        test, body = op.regions
        opening = [_let(name, variable(following)) for name, following in names.items()]
        regions = [
            Region(Block(self._steps(test.block, opening))),
            Region(
                Block([*self._steps(body.block), *self._copies(yielded(body), op.results, names)])
            ),
        ]
        repeat = ge.Repeat.create(operands=[self._dense(yielded(test)[0])], regions=regions)
        return [*self._copies(op.operands, op.results, names), repeat]

    def _copies(
        self, sources: Sequence[SSAValue], targets: Sequence[SSAValue], names: Mapping[str, str]
    ) -> list[Operation]:
        """Copy the values, after a plan that makes room in the targets that are measured."""
        statements: list[Operation] = []
        copies: list[Operation] = []
        for source, target in zip(sources, targets, strict=True):
            if measured := measured_names(target):
                home, sizes = (
                    self._plan.home(target),
                    zip(measured, ge.dims_of(source), strict=True),
                )
                assert home is not None
                statements += [_let(names[name], size) for name, size in sizes if name]
                if home.space == "arena":
                    room = Allocation("arena", home.number, (size_in_bytes(source),))
                    statements.append(_allocate(room))
            if self._plan.home(source) != self._plan.home(target):
                copies.append(memref.CopyOp(self._dense(source), self._dense(target)))
        return [_plan_of(statements), *copies] if statements else copies

    def _launch(self, group: ge.FusionGroup) -> ge.Launch:
        number, interface = self._numbers[group], self._interfaces.get(group)
        counts = {"group": number, "flops": flops(group)}
        properties: dict[str, Attribute] = {}
        if interface is None:
            symbol = f"numpy_step_{number}"
            self.functions.append(_numpy_function(group, symbol))
            properties["numpy"] = UnitAttr()
            if defined := [name for y in group.results for name in measured_names(y) if name]:
                properties["defines"] = STRINGS.encode(defined)
            counts["work_items"] = 1
            arguments: Sequence[KernelArgument] = [
                *(KernelArgument(index) for index in range(len(group.operands))),
                *(KernelArgument(index, is_result=True) for index in range(len(group.results))),
            ]
        else:
            symbol, arguments = interface.name, interface.arguments
            counts |= interface.launch_sizes
        properties |= {name: SIZE.encode(value) for name, value in counts.items()}
        if group.sizes is not None:
            properties["sizes"] = group.properties["sizes"]
        buffers = [
            self._memory(
                (group.results if a.is_result else group.operands)[a.index],
                _argument_type(group, a),
                a.packing,
            )
            for a in arguments
        ]
        named = {"kernel": SymbolRefAttr(symbol), "title": StringAttr(group_title(group))}
        self.launches[group] = ge.Launch.create(
            operands=buffers, properties=named | properties, location=group.location
        )
        return self.launches[group]

    # Buffers

    @staticmethod
    def _dense_type(value: SSAValue) -> Attribute:
        spec = ge.spec_of(value)
        return memref_type(spec.dtype, spec.size)

    def _dense(self, value: SSAValue) -> SSAValue:
        return self._memory(value, self._dense_type(value), Packing())

    def _memory(self, value: SSAValue, type: Attribute, packing: Packing) -> SSAValue:
        spec, place = ge.spec_of(value), self._plan.places.get(value)
        elements = None if place is None else extent(ge.dims_of(value), place.strides)
        if (home := self._plan.home(value)) is not None:
            return self._buffer(home, type, elements)
        constant = None if place is None else ge.constant_of(place.root)
        assert place is not None and constant is not None
        blob, spec = (
            self._blobs.setdefault(place.root, constant.blob),
            spec if spec.is_static and not is_piece(value.owner) else constant.spec,
        )
        packed = PackedBlob(blob, spec, packing, packing.specs(spec)[-1].nbytes)
        offset = place.offset * spec.dtype.size
        return self._buffer(Pointer("constant", 0, offset), type, elements, packed)

    def _buffer(
        self, home: Pointer, type: Any, elements: Dim | None, blob: Blob | None = None
    ) -> SSAValue:
        elements = None if type.has_static_shape() else elements
        key = home, type, elements, blob
        if key not in self._buffers:
            space, number, offset = home
            is_numbered = space in ("input", "output") or (
                space == "arena" and self._plan.is_dynamic
            )
            fixed = constant_part(offset)
            properties = {
                "space": StringAttr(space),
                "index": INT.encode(number) if is_numbered else None,
                "offset": INT.encode(fixed),
                "shift": None if offset == fixed else SIZE.encode(offset - fixed),
                "elements": None if elements is None else StringAttr(repr(elements)),
                "value": None if blob is None else ge.WeightAttr(blob),
            }
            given = {name: value for name, value in properties.items() if value is not None}
            self._buffers[key] = ge.Buffer.create(result_types=[type], properties=given)
        return self._buffers[key].memory


def _plan_of(statements: Sequence[Operation]) -> Operation:
    return ge.Plan.create(regions=[Region(Block(statements))])


def _let(name: str, value: Dim) -> Operation:
    return ge.LetSize.typed([], variable=name, value=value)


def _allocate(allocation: Allocation) -> Operation:
    space, number, shape, changed = allocation
    properties = {"space": StringAttr(space), "index": INT.encode(number)}
    properties |= {"changed": STRINGS.encode(map(repr, changed))} if changed else {}
    return ge.Allocate.create(properties=properties | {"shape": STRINGS.encode(map(repr, shape))})


def _numpy_function(group: ge.FusionGroup, name: str) -> FuncOp:
    body = group.body.clone()
    terminator = body.block.last_op
    assert terminator is not None
    body.block.add_op(ReturnOp(*terminator.operands))
    body.block.erase_op(terminator)
    strides = [
        {STRIDES: SIZES.encode(group.strides_at(position))} if is_sized(value) else {}
        for position, value in enumerate(group.tensors)
    ]
    count = len(group.operands)
    return FuncOp(
        name,
        (body.block.arg_types, [value.type for value in group.tensors[count:]]),
        body,
        "private",
        arg_attrs=packed_attrs(strides[:count]),
        res_attrs=packed_attrs(strides[count:]),
    )
