"""Turning segments of a graph into functions. Equal segments share one."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count, pairwise

from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.dialects.func import CallOp, FuncOp, ReturnOp
from xdsl.ir import Block, Operation, Region, SSAValue

from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.location import NAME, location_of
from ge_mlir.dialects.ge.signature import entry_function
from ge_mlir.mining.miner import MIN_OPS, WINDOW, check_lengths, mine
from ge_mlir.mining.segments import compute_ops, reads_of, structural_operands, trace_of
from ge_mlir.mining.trace import MatchLevel
from ge_mlir.support import reporting
from ge_mlir.support.errors import GeError, counted, require
from ge_mlir.transforms.rewrite.editing import (
    attributes_of,
    erase,
    erase_unused,
    escaping_results,
    replace_uses,
)
from ge_mlir.transforms.rewrite.passes import GePass


@dataclass(frozen=True)
class SplitAt(GePass):
    """Cut the graph before these compute ops, as in --split-at=3,5,7, into functions."""

    name = "split-at"
    bare_option = "points"

    points: tuple[int, ...] = ()

    def run(self, module: ModuleOp) -> bool:
        function = entry_function(module)
        ops = compute_ops(function)
        for point in self.points:
            if not 0 < point < len(ops):
                raise GeError(
                    f"cannot split at {point}: a split point lies between two of the "
                    f"{counted(len(ops), 'compute op')}, which count from 0",
                    location_of(function),
                )
        edges = sorted({0, *self.points, len(ops)})
        return _outline(function, [ops[start:end] for start, end in pairwise(edges)])


@dataclass(frozen=True)
class OutlineRepeats(GePass):
    """Turn the segments that recur in the graph into functions, as ge-mine finds them."""

    name = "outline-repeats"

    window: int = WINDOW
    min_ops: int = MIN_OPS
    match: str = MatchLevel.SHAPES.value
    """At a looser level, the occurrences of one pattern may need several functions."""

    def __post_init__(self) -> None:
        check_lengths(self.window, self.min_ops)
        levels = [level.value for level in MatchLevel]
        require(self.match in levels, f"match to be one of {', '.join(levels)}", repr(self.match))

    def run(self, module: ModuleOp) -> bool:
        function = entry_function(module)
        ops = compute_ops(function)
        mined = mine([trace_of(function, MatchLevel(self.match))], self.window, self.min_ops)
        places = sorted(place for pattern in mined.patterns for place in pattern.occurrences)
        return _outline(function, [ops[place.start : place.end] for place in places])


class Segment:
    """A run of consecutive compute ops, with the values that enter and leave it."""

    def __init__(self, ops: Sequence[Operation]) -> None:
        self.ops = ops
        self._inside = {inner for op in ops for inner in op.walk()}
        self.outputs: list[SSAValue] = [*escaping_results(ops, self._inside)]

    def defines(self, value: SSAValue) -> bool:
        return value.owner in self._inside

    def reads(self) -> list[SSAValue]:
        """The values that are read from outside, once for each use."""
        return [x for op in self.ops for x in reads_of(op) if not self.defines(x)]

    def key(self) -> Hashable:
        """A key that is equal for segments that can share one function.

        A constant that the op needs to see, such as an axis, is compared; any other may differ.
        """
        numbers: dict[SSAValue | Block, int] = {}

        def number(item: SSAValue | Block) -> Hashable:
            type = item.type if isinstance(item, SSAValue) else len(item.ops)
            return numbers.setdefault(item, len(numbers)), type

        def operand(op: Operation, value: SSAValue) -> Hashable:
            if ge.constant_of(value) is None or self.defines(value):
                return number(value)
            is_captured = op.parent is not self.ops[0].parent
            is_needed = is_captured or value in structural_operands(op)
            return _constant_key(value) if is_needed else value.type

        def whole(op: Operation) -> Hashable:
            return (
                op.name,
                tuple(attributes_of(op).items()),
                tuple(operand(op, value) for value in op.operands),
                tuple(map(number, (*op.results, *op.successors))),
                *(tuple(tuple(map(number, (b, *b.args))) for b in r.blocks) for r in op.regions),
            )

        ops = tuple(whole(inner) for op in self.ops for inner in op.walk())
        return ops, tuple(map(number, self.outputs))


def _constant_key(value: SSAValue) -> Hashable:
    constant = ge.constant_of(value)
    return None if constant is None else (constant.value, value.type)


def _outline(caller: FuncOp, rows: Iterable[Sequence[Operation]]) -> bool:
    groups: dict[Hashable, list[Segment]] = {}
    for segment in map(Segment, rows):
        groups.setdefault(segment.key(), []).append(segment)
    home = caller.parent_block()
    assert home is not None
    previous = caller
    for segments, name in zip(groups.values(), _free_names(home), strict=False):
        function = _share_function(name, segments)
        home.insert_op_after(function, previous)
        previous = function
        reporting.count("functions")
        reporting.count("calls", len(segments))
    return bool(groups)


def _free_names(home: Block) -> Iterator[str]:
    symbols = (op.get_attr_or_prop("sym_name") for op in home.ops)
    taken = {symbol.data for symbol in symbols if isinstance(symbol, StringAttr)}
    return (name for number in count() if (name := f"segment_{number}") not in taken)


def _share_function(name: str, segments: Sequence[Segment]) -> FuncOp:
    """Make one function of equal segments, and replace each by a call of it.

    A constant that is the same in all of them moves inside; the others become arguments.
    """
    # A column holds what each segment reads at one operand.
    columns = list(zip(*(segment.reads() for segment in segments), strict=True))
    passed = [column for column in dict.fromkeys(columns) if not _is_one_constant(column)]
    body = Block(arg_types=[column[0].type for column in passed])
    inside: dict[tuple[SSAValue, ...], SSAValue] = dict(zip(passed, body.args, strict=True))
    for column, argument in inside.items():
        argument.name_hint = column[0].name_hint
    first, remaining = segments[0], iter(columns)
    copies: dict[SSAValue, SSAValue] = {}
    for op in first.ops:
        operands = []
        for value in reads_of(op):
            if not first.defines(value):
                if (column := next(remaining)) not in inside:
                    assert isinstance(value.owner, ge.Const)
                    body.add_op(constant := value.owner.clone())
                    inside[column] = constant.results[0]
                copies[value] = inside[column]
            operands.append(copies[value])
        body.add_op(copy := op.clone(copies))
        copy.operands = operands[: len(op.operands)]
    body.add_op(ReturnOp(*(copies[value] for value in first.outputs)))
    for op in body.walk() if len(segments) > 1 else ():
        op.attributes.pop(NAME, None)  # it would name a node of the first segment only
    types = body.arg_types, [value.type for value in first.outputs]
    function = FuncOp(name, types, Region(body), "private")
    function.location = first.ops[0].location
    # One segment may read another, so all calls are made before any result is replaced.
    calls = [
        CallOp(name, [column[index] for column in passed], types[1])
        for index in range(len(segments))
    ]
    for segment, call in zip(segments, calls, strict=True):
        _replace(segment, call)
    return function


def _is_one_constant(values: Sequence[SSAValue]) -> bool:
    keys = set(map(_constant_key, values))
    return len(keys) == 1 and None not in keys


def _replace(segment: Segment, call: CallOp) -> None:
    last, sources = segment.ops[-1], [value.owner for value in segment.reads()]
    assert last.parent is not None
    last.parent.insert_op_after(call, last)
    call.location = segment.ops[0].location
    for old, new in zip(segment.outputs, call.results, strict=True):
        new.name_hint = old.name_hint
    replace_uses(dict(zip(segment.outputs, call.results, strict=True)))
    for op in reversed(segment.ops):
        erase(op)
    erase_unused(source for source in sources if isinstance(source, ge.Const))
