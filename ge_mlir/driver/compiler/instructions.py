"""From a fused function and its kernels' interfaces to a `ge.program`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import prod

from xdsl.dialects import memref
from xdsl.dialects.builtin import DYNAMIC_INDEX, StringAttr, SymbolRefAttr, UnitAttr
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Attribute, Block, BlockArgument, Operation, Region, SSAValue

from ge_mlir.analysis.groups import flops, group_title, groups_in, is_static
from ge_mlir.analysis.storage import lifetimes, place_values, plan_arena
from ge_mlir.backends.emit.interface import KernelArgument, KernelInterface
from ge_mlir.backends.emit.memory import memref_type
from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.fields import INT, INTS
from ge_mlir.dialects.ge.location import NAME
from ge_mlir.dialects.ge.regions import yielded
from ge_mlir.dialects.ge.signature import input_attrs, input_names, packed_attrs, returned
from ge_mlir.dialects.ge.stages import Branch, Repeat
from ge_mlir.support.errors import GeError, counted, require
from ge_mlir.support.lazy import Array
from ge_mlir.tensors.packing import Packing
from ge_mlir.tensors.shapes import Spec, extent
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
    spec = ge.spec_of((*group.operands, *group.results)[position])
    if not spec.is_static:
        return memref_type(spec.dtype, DYNAMIC_INDEX)
    if argument.packing.steps:
        spec = argument.packing.specs(spec)[-1]
        return memref_type(spec.dtype, prod(spec.static_shape))
    return memref_type(spec.dtype, extent(spec.static_shape, group.strides_at(position)))


class ProgramBuilder:
    """Builds the `ge.program` of a fused function. A group with no kernel becomes a NumPy step."""

    def __init__(
        self, function: FuncOp, interfaces: Mapping[ge.FusionGroup, KernelInterface]
    ) -> None:
        block = function.body.block
        self.functions: list[FuncOp] = []
        self.launches: dict[ge.FusionGroup, ge.Launch] = {}
        self._function = function
        self._interfaces = interfaces
        self._numbers = {group: number for number, group in enumerate(groups_in(block))}
        self._places = place_values(block)
        self._buffers: dict[object, ge.Buffer] = {}
        self._blobs: dict[SSAValue, Blob] = {}
        self._outputs: dict[SSAValue, int] = {}
        for index, value in enumerate(returned(function)):
            root = self._places[value].root if is_static(value) else value
            if not self._is_given(root):
                self._outputs.setdefault(root, index)
        spans = lifetimes(block, self._places)
        inside = {
            root: span
            for root, span in spans.items()
            if root not in self._outputs and not self._is_given(root)
        }
        self._offsets, arena_size = plan_arena(inside)
        steps = self._steps(block)
        for index, value in enumerate(returned(function)):
            if is_static(value) and self._outputs.get(self._places[value].root) != index:
                output = self._buffer("output", index, 0, self._dense_type(value))
                steps += self._copy(self._dense(value), output)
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
                "arena_size": INT.encode(arena_size),
            },
            regions=[Region(Block([*self._buffers.values(), *steps]))],
        )
        self.program.location = function.location

    @staticmethod
    def _is_given(root: SSAValue) -> bool:
        return isinstance(root, BlockArgument) or ge.constant_of(root) is not None

    # Steps

    def _steps(self, block: Block) -> list[Operation]:
        steps: list[Operation] = []
        for op in block.ops:
            if isinstance(op, ge.FusionGroup):
                steps.append(self._launch(op))
            elif isinstance(op, ge.If):
                branches = [self._region(region, op.results) for region in op.regions]
                steps.append(
                    Branch.create(operands=[self._dense(op.operands[0])], regions=branches)
                )
            elif isinstance(op, ge.While):
                test, body = op.regions
                regions = [Region(Block(self._steps(test.block))), self._region(body, op.results)]
                steps += self._copies(op.operands, op.results)
                steps.append(
                    Repeat.create(operands=[self._dense(yielded(test)[0])], regions=regions)
                )
        return steps

    def _region(self, region: Region, results: Sequence[SSAValue]) -> Region:
        return Region(Block([*self._steps(region.block), *self._copies(yielded(region), results)]))

    def _copies(self, sources: Sequence[SSAValue], targets: Sequence[SSAValue]) -> list[Operation]:
        pairs = zip(map(self._dense, sources), map(self._dense, targets), strict=True)
        return [copy for pair in pairs for copy in self._copy(*pair)]

    @staticmethod
    def _copy(source: SSAValue, target: SSAValue) -> list[Operation]:
        return [] if source is target else [memref.CopyOp(source, target)]

    def _launch(self, group: ge.FusionGroup) -> ge.Launch:
        number, interface = self._numbers[group], self._interfaces.get(group)
        numbers = {"group": number, "flops": flops(group)}
        properties: dict[str, Attribute] = {}
        if interface is None:
            symbol = f"numpy_step_{number}"
            self.functions.append(_numpy_function(group, symbol))
            properties["numpy"] = UnitAttr()
            numbers["work_items"] = 1
            arguments: Sequence[KernelArgument] = [
                *(KernelArgument(index) for index in range(len(group.operands))),
                *(KernelArgument(index, is_result=True) for index in range(len(group.results))),
            ]
        else:
            symbol, arguments = interface.name, interface.arguments
            numbers |= interface.launch_sizes
        properties |= {name: INT.encode(value) for name, value in numbers.items()}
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
        return memref_type(ge.spec_of(value).dtype, prod(ge.shape_of(value)))

    def _dense(self, value: SSAValue) -> SSAValue:
        return self._memory(value, self._dense_type(value), Packing())

    def _memory(self, value: SSAValue, type: Attribute, packing: Packing) -> SSAValue:
        if not is_static(value):
            return self._buffer("output", self._outputs[value], 0, type)
        root, spec = self._places[value].root, ge.spec_of(value)
        offset = self._places[value].offset * spec.dtype.size
        if isinstance(root, BlockArgument):
            return self._buffer("input", root.index, offset, type)
        if root in self._outputs:
            return self._buffer("output", self._outputs[root], offset, type)
        constant = ge.constant_of(root)
        if constant is None:
            return self._buffer("arena", None, self._offsets[root] + offset, type)
        blob = self._blobs.setdefault(root, constant.blob)
        return self._buffer(
            "constant",
            None,
            0,
            type,
            PackedBlob(blob, spec, packing, packing.specs(spec)[-1].nbytes),
        )

    def _buffer(
        self, space: str, index: int | None, offset: int, type: Attribute, blob: Blob | None = None
    ) -> SSAValue:
        key = space, index, offset, type, blob
        if key not in self._buffers:
            properties = {
                "space": StringAttr(space),
                "index": None if index is None else INT.encode(index),
                "offset": INT.encode(offset),
                "value": None if blob is None else ge.WeightAttr(blob),
            }
            given = {name: value for name, value in properties.items() if value is not None}
            self._buffers[key] = ge.Buffer.create(result_types=[type], properties=given)
        return self._buffers[key].memory


def _numpy_function(group: ge.FusionGroup, name: str) -> FuncOp:
    body = group.body.clone()
    terminator = body.block.last_op
    assert terminator is not None
    body.block.add_op(ReturnOp(*terminator.operands))
    body.block.erase_op(terminator)
    strides = [
        {STRIDES: INTS.encode(group.strides_at(position))} if is_static(value) else {}
        for position, value in enumerate((*group.operands, *group.results))
    ]
    count = len(group.operands)
    return FuncOp(
        name,
        (body.block.arg_types, group.result_types),
        body,
        "private",
        arg_attrs=packed_attrs(strides[:count]),
        res_attrs=packed_attrs(strides[count:]),
    )
