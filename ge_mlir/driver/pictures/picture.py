"""What a picture of a graph shows, whoever lays it out: boxes, arrows and frames."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from math import prod

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import CallOp, FuncOp
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.traits import IsTerminator

from ge_mlir.analysis.groups import anchors, group_title, groups_in, kind_of, members
from ge_mlir.backends.emit.interface import is_kernel
from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.location import node_name
from ge_mlir.dialects.ge.signature import functions, input_names, output_names, returned
from ge_mlir.runtime.executable import group_name

PORT = "port"
"""The kind of an input, an output or a loop's argument. An op's kind is its fusion kind."""

COLOURS = {
    PORT: ("#ffffff", "#64748b"),
    "contraction": ("#dbeafe", "#3b82f6"),
    "reduction": ("#dcfce7", "#22a05a"),
    "element-wise": ("#fef3c7", "#d99a1b"),
    "broadcast": ("#fef3c7", "#d99a1b"),
    "injective": ("#ede9fe", "#8b6cf0"),
    "view": ("#f1f5f9", "#94a3b8"),
    "opaque": ("#ffe4e6", "#e5586f"),
}
"""Fill and outline, by kind."""

_MOST_VALUES = 6
_MOST_LINES = 6


@dataclass
class Box:
    title: str
    kind: str
    name: str = ""
    types: list[str] = field(default_factory=list)
    """Of its results."""
    constants: list[str] = field(default_factory=list)
    """A line for each constant that it reads."""
    frames: tuple[int, ...] = ()
    """The frames around it, outermost first."""
    group: ge.FusionGroup | None = None
    """The group that it stands for."""
    op: Operation | None = None
    """The single op that it stands for."""


@dataclass
class Picture:
    boxes: list[Box] = field(default_factory=list)
    arrows: list[tuple[int, int, str]] = field(default_factory=list)
    """From a box to a box, with the number of the result where there are several."""
    frames: list[str] = field(default_factory=list)
    """The title of each function, group or region that is drawn around boxes."""


def drawn_functions(module: ModuleOp) -> list[FuncOp]:
    """The functions to draw: all but kernels, and none once the module holds a program."""
    if any(isinstance(op, ge.Program) for op in module.ops):
        return []
    return [function for function in functions(module) if not is_kernel(function)]


def picture_of(graphs: Sequence[FuncOp], *, opens_groups: bool = True) -> Picture:
    """Draw the functions. A fusion group is a frame or, without `opens_groups`, one box."""
    painter = _Painter(opens_groups)
    for function in graphs:
        frames = painter.frame((), f"@{function.sym_name.data}") if len(graphs) > 1 else ()
        groups = (group for block in function.body.blocks for group in groups_in(block))
        painter.numbers |= {group: number for number, group in enumerate(groups)}
        painter.ports(function.args, input_names(function), frames)
        for block in function.body.blocks:
            painter.block(block, frames)
        for value, name in zip(returned(function), output_names(function), strict=False):
            painter.add(Box(name, PORT, types=[type_text(value)], frames=frames), [("", value)])
    return painter.finish()


def picture_of_group(group: ge.FusionGroup) -> Picture:
    painter, block = _Painter(opens_groups=True), group.body.block
    for index, (argument, value) in enumerate(zip(block.args, group.operands, strict=True)):
        if ge.constant_of(value):
            painter.aliases[argument] = value
        else:
            painter.ports([argument], [f"operand {index}"], ())
    for index, value in enumerate(painter.block(block, ())):
        painter.add(Box(f"result {index}", PORT), [("", value)])
    return painter.finish()


def type_text(value: SSAValue) -> str:
    text = str(value.type)
    return text[len("tensor<") : -1] if text.startswith("tensor<") else text


class _Painter:
    def __init__(self, opens_groups: bool) -> None:
        self.numbers: dict[Operation, int] = {}
        self.aliases: dict[SSAValue, SSAValue] = {}
        self._opens_groups = opens_groups
        self._picture = Picture()
        self._sources: dict[SSAValue, tuple[int, str]] = {}
        self._reads: list[tuple[SSAValue, int]] = []

    def frame(self, outer: tuple[int, ...], title: str) -> tuple[int, ...]:
        self._picture.frames.append(title)
        return (*outer, len(self._picture.frames) - 1)

    def add(
        self, box: Box, reads: Iterable[tuple[str, SSAValue]] = (), results: Sequence[SSAValue] = ()
    ) -> None:
        """Add a box. `reads` are its operands, each with the name of the port that takes it."""
        number = len(self._picture.boxes)
        self._picture.boxes.append(box)
        for port, value in reads:
            value = self._origin(value)
            if constant := ge.constant_of(value):
                box.constants.append(_constant_text(port, constant))
            else:
                self._reads.append((value, number))
        for index, value in enumerate(results):
            self._sources[value] = number, str(index) if len(results) > 1 else ""
        box.types = _abridged([*box.types, *map(type_text, results)])
        box.constants = _abridged(box.constants)

    def ports(
        self, values: Iterable[SSAValue], names: Iterable[str], frames: tuple[int, ...]
    ) -> None:
        for value, name in zip(values, names, strict=True):
            self.add(Box(name, PORT, frames=frames), results=[value])

    def block(self, block: Block, frames: tuple[int, ...]) -> Sequence[SSAValue]:
        """Draw a block's ops, and return the values that it yields."""
        for op in block.ops:
            if op.has_trait(IsTerminator, value_if_unregistered=False):
                return op.operands
            if isinstance(op, ge.FusionGroup):
                self._group(op, frames)
            elif not isinstance(op, ge.Const):
                self._op(op, frames)
        return ()

    def finish(self) -> Picture:
        found = ((self._sources.get(value), reader) for value, reader in self._reads)
        arrows = ((source[0], reader, source[1]) for source, reader in found if source)
        self._picture.arrows = list(dict.fromkeys(arrows))
        return self._picture

    def _origin(self, value: SSAValue) -> SSAValue:
        while value in self.aliases:
            value = self.aliases[value]
        return value

    def _group(self, group: ge.FusionGroup, frames: tuple[int, ...]) -> None:
        name = group_name(self.numbers[group]) if group in self.numbers else group.name
        if self._opens_groups:
            self.aliases.update(zip(group.body.block.args, group.operands, strict=True))
            results = self.block(group.body.block, self.frame(frames, name))
            self.aliases.update(zip(group.results, results, strict=True))
            return
        reads = [("", x) for x in group.operands if not ge.constant_of(self._origin(x))]
        box = Box(group_title(group), group_kind(group), name, frames=frames, group=group)
        self.add(box, reads, group.results)

    def _op(self, op: Operation, frames: tuple[int, ...]) -> None:
        reads = [("", value) for value in op.operands]
        passed: Sequence[SSAValue] = ()
        if isinstance(op, ge.GeOp):
            passed = op.by_port(op.operands)[-1] if op.regions else ()
            own = op.operands[: len(op.operands) - len(passed)]
            reads = [(port.name, x) for port, x in zip(op.operand_ports(), own, strict=False)]
        is_loop = isinstance(op, ge.LoopLike)
        for region in op.regions:
            inside = self.frame(frames, f"{_title(op)}: {_region_name(op, region)}")
            for block in region.blocks:
                # A loop's own counter and flag come first.
                firsts = dict(zip(block.args[::-1], passed[::-1], strict=False))
                for argument in block.args:
                    if not is_loop and argument in firsts:
                        self.aliases[argument] = firsts[argument]
                        continue
                    name = argument.name_hint or f"argument {argument.index}"
                    first = [("first", firsts[argument])] if argument in firsts else []
                    self.add(Box(name, PORT, frames=inside), first, [argument])
                reads += [(_region_name(op, region), x) for x in self.block(block, inside)]
        box = Box(_title(op), kind_of(op).value, node_name(op) or "", frames=frames, op=op)
        self.add(box, reads, op.results)


def group_kind(group: ge.FusionGroup) -> str:
    """The fusion kind of the op that decides a group's loops."""
    ops = anchors(group) or [op for op in members(group) if kind_of(op) is not ge.FusionKind.VIEW]
    return (kind_of(ops[0]) if ops else ge.FusionKind.VIEW).value


def _title(op: Operation) -> str:
    if isinstance(op, ge.ForeignNode):
        return op.full_type
    if isinstance(op, CallOp):
        return f"call @{op.callee.string_value()}"
    unregistered = getattr(op, "op_name", None)
    return op.name.removeprefix("ge.") if unregistered is None else unregistered.data


def _region_name(op: Operation, region: Region) -> str:
    index = op.regions.index(region)
    bodies = op.prototype.bodies if isinstance(op, ge.GeOp) else ()
    return bodies[index].name if len(bodies) == len(op.regions) else f"region {index}"


def _constant_text(port: str, constant: ge.Const) -> str:
    """A constant's label: a few numbers as they are, or a weight's type, without reading it."""
    shape = constant.spec.static_shape
    if not constant.is_inline or len(shape) > 1 or prod(shape) > _MOST_VALUES:
        return f"{port or 'value'}: {type_text(constant.y)}"
    is_float = constant.spec.dtype.is_float
    values = constant.array().ravel().tolist()
    text = ", ".join(f"{value:.6g}" if is_float else str(value).lower() for value in values)
    return f"{port or 'value'} = {f'[{text}]' if shape else text}"


def _abridged(lines: list[str]) -> list[str]:
    if len(lines) <= _MOST_LINES:
        return lines
    return [*lines[: _MOST_LINES - 1], f"and {len(lines) - _MOST_LINES + 1} more"]
