"""Letting a cache that is state be updated where it lies.

The axis that is written along becomes the first in memory. The old cache is then the start of the
new one, whatever room there is to spare, and no stride depends on that room.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, Operation, OpResult, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from ge_mlir.analysis.groups import is_sized, measurer
from ge_mlir.analysis.sizes import first_unbound, typical_sizes
from ge_mlir.dialects import ge
from ge_mlir.dialects.ge import signature
from ge_mlir.dialects.ge.base import set_type
from ge_mlir.dialects.ge.fields import INT
from ge_mlir.dialects.ge.location import location_of
from ge_mlir.dialects.ge.slicing import Stretch
from ge_mlir.dialects.ge.types import type_of_spec
from ge_mlir.support import reporting
from ge_mlir.tensors.size_text import size_name
from ge_mlir.tensors.symbolic import Dim, clamped, is_positive, larger, smaller, variable
from ge_mlir.transforms.rewrite.editing import erase_dead, inherit
from ge_mlir.transforms.rewrite.passes import GePass
from ge_mlir.transforms.rewrite.patterns import loose_ops
from ge_mlir.transforms.rewrite.shaping import ints, sliced_along, uncopied


@dataclass(frozen=True)
class UpdateStateInPlace(GePass):
    """Make a cache that is state grow where it lies. It needs bound sizes."""

    name = "update-state-in-place"

    def run(self, module: ModuleOp) -> bool:
        chosen = (f for f in signature.functions(module) if signature.state_pairs(f))
        return sum(_Rewrite(function).run() for function in chosen) > 0


class _Path(NamedTuple):
    """A block that the state passes through, with the old value and where the new one leaves."""

    past: SSAValue
    terminator: Operation
    position: int

    @property
    def update(self) -> ge.ConcatLike | ge.CacheUpdate | None:
        op = uncopied(self.terminator.operands[self.position]).owner
        if isinstance(op, ge.ConcatLike) and op.axis is not None and op.inputs[1:]:
            grows = not ge.spec_of(self.past).is_static and uncopied(op.inputs[0]) is self.past
            return op if grows else None
        if not isinstance(op, ge.CacheUpdate) or uncopied(op.cache) is not self.past:
            return None
        # It overwrites rows, so nothing else may read them.
        return op if len(_uses(self.past)) == 1 and op.cache.has_one_use() else None


def _uses(value: SSAValue) -> list[tuple[Operation, int]]:
    """The uses of a value, under any of its types."""
    found: list[tuple[Operation, int]] = []
    for use in value.uses:
        op = use.operation
        found += _uses(op.y) if isinstance(op, ge.Identity) else [(op, use.index)]
    return found


def _insert(value: SSAValue, reader: Operation) -> SSAValue:
    inherit(ops := loose_ops([value]), reader)
    Rewriter.insert_op(ops, InsertPoint.before(reader))
    return value


class _Rewrite:
    def __init__(self, function: FuncOp) -> None:
        self._function = function
        self._names = set(typical_sizes(function))
        self._extremes: dict[tuple[SSAValue, type], Dim] = {}

    def run(self) -> bool:
        function, has_changed = self._function, False
        inputs, outputs = signature.input_attrs(function), signature.output_attrs(function)
        if not all(map(is_sized, function.args)) or first_unbound(function.body.block):
            return False
        for input, output in signature.state_pairs(function).items():
            if signature.LEADING_AXIS in outputs[output]:
                continue
            if (axis := self._update_in_place(function.args[input], output)) is None:
                name = signature.input_names(function)[input]
                message = f"the state '{name}' is replaced whole: no concat or scatter extends it"
                reporting.remark(message, location_of(function))
                continue
            for entries in (inputs[input], outputs[output]):
                entries[signature.LEADING_AXIS], has_changed = INT.encode(axis), True
        function.arg_attrs, function.res_attrs = map(signature.packed_attrs, (inputs, outputs))
        erase_dead(function.body.block)
        function.update_function_type()
        return has_changed

    def _update_in_place(self, past: SSAValue, output: int) -> int | None:
        """Gives the axis that then comes first, or None if the state is not updated so."""
        terminator = self._function.body.block.last_op
        assert terminator is not None
        paths, present = [_Path(past, terminator, output)], uncopied(terminator.operands[output])
        if branching := _merged_decoder(past, present):
            assert isinstance(present, OpResult)
            port = branching.operands.index(past) - 1
            blocks = [region.block for region in branching.regions]
            paths = [_Path(b.args[port], b.last_op or terminator, present.index) for b in blocks]
        rank, updates = len(ge.dims_of(past)), [path.update for path in paths]
        axes = {(op.axis or 0) % rank for op in updates if op}
        if len(axes) != 1:
            return None
        order = (axis := axes.pop()), *(each for each in range(rank) if each != axis)
        for path, update in zip(paths, updates, strict=True):
            self._rewrite_path(path, update, order)
        if branching:
            for value in (past, present):
                _permute_type(value, order)
            if measure := measurer(present):
                measure.variables = tuple(measure.variables[each] for each in order)
            terminator.operands[output] = present
        return axis

    def _rewrite_path(
        self, path: _Path, update: ge.ConcatLike | ge.CacheUpdate | None, order: Sequence[int]
    ) -> None:
        past, terminator, index = path
        readers = [(op, port, op.operands[port].type) for op, port in _uses(past)]
        _permute_type(past, order)
        _read_transposed(past, readers, order)
        if update is None:
            whole = _insert(ge.Transpose(terminator.operands[index], ints(order)).y, terminator)
        else:
            readers = [(op, port, op.operands[port].type) for op, port in _uses(update.y)]
            whole = self._concat(past, update, order)
            _read_transposed(whole, readers, order)
        terminator.operands[index] = whole

    def _concat(
        self, past: SSAValue, op: ge.ConcatLike | ge.CacheUpdate, order: Sequence[int]
    ) -> SSAValue:
        spec, axis, following = ge.spec_of(op.y), order[0], op.next_op
        total, *others = (ge.dims_of(op.y)[each] for each in order)
        assert following is not None

        def kept(start: Dim, count: Dim) -> list[SSAValue]:
            type = type_of_spec(spec.with_shape((count, *others)))
            return [ge.KeptRows.typed([type], past, start=start, count=count).y] if count else []

        if isinstance(op, ge.ConcatLike):
            first, stop, fresh = ge.dims_of(op.inputs[0])[axis], total, list(op.inputs[1:])
        else:
            first, stop = self._written(op, axis)
            fresh = [sliced_along(op.y, axis, Stretch(first, stop - first))]
        middle = [ge.Transpose(part, ints(order)).y for part in fresh]
        parts = [*kept(0, first), *middle, *kept(stop, total - stop)]
        type = type_of_spec(spec.with_shape((total, *others)))
        return _insert(ge.ConcatD.typed([type], parts, concat_dim=0).y, following)

    def _written(self, op: ge.CacheUpdate, axis: int) -> tuple[Dim, Dim]:
        """A range of the result outside which it equals the cache. It is never needlessly empty."""
        length, count, total = (ge.dims_of(x)[axis] for x in (op.cache, op.update, op.y))
        low = self._extreme(op, ge.ReduceMin)
        if not isinstance(op, ge.TensorScatter):
            return clamped(low, 0, length), total
        high, last = self._extreme(op, ge.ReduceMax), larger(length - count, 0)
        if op.mode == "linear":
            first = clamped(low, 0, last)
            return first, clamped(high, first, last) + count
        low = clamped(low, 0, 2**62)
        first = larger(low - low // length * length, 0)
        end = first + clamped(clamped(high, 0, 2**62) - low, 0, length) + count
        return first * (1 - is_positive(end - length)), smaller(end, length)

    def _extreme(self, op: ge.CacheUpdate, reduction: type[ge.Reduce]) -> Dim:
        """The least or the greatest start, which is read once for all the caches that share it."""
        if (key := (op.starts, reduction)) not in self._extremes:
            self._names.add(name := size_name("start", self._names, is_signed=True))
            extreme = _insert(reduction(op.starts, ints([0])).y, op)
            Rewriter.insert_op(
                read := ge.ReadSizes.typed([], extreme, variables=[name]), InsertPoint.before(op)
            )
            read.location, self._extremes[key] = op.location, variable(name)
        return self._extremes[key]


def _merged_decoder(past: SSAValue, present: SSAValue) -> ge.If | None:
    """The If that alone reads the old state, if it gives the new one straight to the caller."""
    if not isinstance(op := present.owner, ge.If) or _uses(past) != [(op, _port(op, past))]:
        return None
    readers = [reader for reader, _ in _uses(present) if reader is not measurer(present)]
    return op if len(readers) == 1 else None


def _port(op: Operation, value: SSAValue) -> int:
    return next((index for index, x in enumerate(op.operands) if index and x is value), -1)


def _permute_type(value: SSAValue, order: Sequence[int]) -> None:
    spec = ge.spec_of(value)
    set_type(value, type_of_spec(spec.with_shape(ge.dims_of(value)[each] for each in order)))


def _read_transposed(
    value: SSAValue, readers: Sequence[tuple[Operation, int, Attribute]], order: Sequence[int]
) -> None:
    """Give each reader a Transpose of its own, which then fuses into it."""
    back = [order.index(axis) for axis in range(len(order))]
    for op, port, type in readers:
        seen = ge.Transpose(value, ints(back)).y
        seen = seen if seen.type == type else ge.Identity.typed([type], seen).y
        op.operands[port] = _insert(seen, op)
