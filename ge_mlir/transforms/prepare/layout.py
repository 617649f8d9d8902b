"""Putting the channels last, so that kernels load whole vectors of them.

Convolutions and pools switch to channels-last. Their results stay so for as long as the ops that
follow can work on a permuted tensor, and a Transpose remains only where one cannot.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue

from ge_mlir.analysis.groups import (
    broadcasts_plainly,
    data_operands,
    is_pointwise,
    is_sized,
    measured_names,
    unknown_structure,
)
from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.types import type_of_spec
from ge_mlir.dialects.ge.views import View
from ge_mlir.dialects.ge.window import Windowed, channels_last, permutation, reorder
from ge_mlir.support import reporting
from ge_mlir.tensors.shapes import Shape
from ge_mlir.tensors.symbolic import Dim, roughly
from ge_mlir.transforms.rewrite.editing import erase_unused, inherit
from ge_mlir.transforms.rewrite.passes import GePass
from ge_mlir.transforms.rewrite.patterns import loose_ops
from ge_mlir.transforms.rewrite.shaping import ints, reshaped, sliced, transposed

Order = tuple[int, ...]


class _Permuted(NamedTuple):
    """A tensor held in permuted form: axis i of `value` is the tensor's axis `order[i]`."""

    value: SSAValue
    order: Order


@dataclass(frozen=True)
class AssignLayouts(GePass):
    """Run convolutions, pools and what lies between them with the channels last."""

    name = "assign-layouts"

    def run(self, module: ModuleOp) -> bool:
        owners = [op for op in module.walk() if op.regions and not isinstance(op, ge.FusionGroup)]
        blocks = [block for op in owners for region in op.regions for block in region.blocks]
        switched = sum(_Layouts(block).run() for block in blocks)
        reporting.count("ops permuted", switched)
        return switched > 0


class _Layouts:
    def __init__(self, block: Block) -> None:
        self._block = block
        self._permuted: dict[SSAValue, _Permuted] = {}
        self._versions: dict[tuple[SSAValue, Order], SSAValue] = {}

    def run(self) -> int:
        ops = list(self._block.ops)
        if not any(isinstance(op, Windowed) for op in ops):
            return 0
        replaced = []
        for op in ops:
            permuted = self._follow(op) if _is_plain(op) else None
            if permuted is None:
                op.operands = [self._restored(operand, op) for operand in op.operands]
                continue
            self._permuted[op.results[0]] = permuted
            if permuted.value is not op.results[0]:
                self._insert(permuted.value, op)
                permuted.value.name_hint = permuted.value.name_hint or op.results[0].name_hint
                replaced.append(op)
        erase_unused(replaced)
        return len(replaced)

    def _insert(self, value: SSAValue, before: Operation, *, inherits_name: bool = True) -> None:
        for op in loose_ops([value]):
            self._block.insert_op_before(op, before)
            op.location = before.location
            if inherits_name and op is value.owner:
                inherit([op], before)

    def _restored(self, x: SSAValue, reader: Operation) -> SSAValue:
        if x not in self._permuted:
            return x
        value = self._version(x, tuple(range(len(ge.dims_of(x)))))
        self._insert(value, reader, inherits_name=False)
        return value

    def _version(self, x: SSAValue, order: Order) -> SSAValue:
        """`x` with its axes in `order`, after adding leading axes of size 1 if it has too few."""
        if (x, order) not in self._versions:
            value, held = self._permuted.get(x) or _as_written(x)
            added = len(order) - len(held)
            value = reshaped(value, (*[1] * added, *ge.dims_of(value)))
            held = (*range(added), *(axis + added for axis in held))
            self._versions[x, order] = transposed(value, [held.index(axis) for axis in order])
        return self._versions[x, order]

    def _follow(self, op: Any) -> _Permuted | None:
        """Rebuild `op` on permuted operands, or return None if that is impossible or useless."""
        if isinstance(op, Windowed):
            return self._channels_last(op)
        rank = len(ge.dims_of(op.results[0]))
        known = [x for x in data_operands(op) if x in self._permuted]
        if is_pointwise(op):
            full = [x for x in known if len(ge.dims_of(x)) == rank]
            if not full or not broadcasts_plainly(op):
                return None
            order = self._permuted[
                max(full, key=lambda x: roughly(ge.spec_of(x).size) * ge.spec_of(x).dtype.size)
            ].order
            operands = [
                x
                if ge.spec_of(x).size == 1 and x not in known and len(ge.dims_of(x)) < rank
                else self._version(x, order)
                for x in op.operands
            ]
            return _Permuted(op.with_operands(*op.by_port(operands)).results[0], order)
        if isinstance(op, ge.ConcatLike) and known and op.axis is not None:
            order = self._permuted[known[0]].order
            inputs = [self._version(x, order) for x in op.inputs]
            return _Permuted(
                ge.ConcatV2(inputs, ge.Const.of_ints(order.index(op.axis % rank))).y, order
            )
        if known and known == data_operands(op)[:1]:
            return _follow_one(op, *self._permuted[known[0]])
        return None

    def _channels_last(self, op: Any) -> _Permuted:
        layout, inner = op.layout, channels_last(op.layout)
        order = permutation(layout, inner)
        operands = [
            self._version(op.operands[0], order),
            *(self._restored(x, op) for x in op.operands[1:]),
        ]
        if layout == inner and operands == [*op.operands]:
            return _Permuted(op.y, order)
        changed: dict[str, Any] = {"data_format": inner}
        for name in op.prototype.attrs.keys() & {"ksize", "strides", "dilations", "dilation"}:
            if isinstance(entries := getattr(op, name), tuple) and len(entries) == len(layout):
                changed[name] = reorder(entries, layout, inner)
        if isinstance(op, ge.Convolution):
            changed["filter_format"] = op.filter_layout
        return _Permuted(
            op.with_operands(*op.by_port(operands), **dict(sorted(changed.items()))).y, order
        )


def _is_plain(op: Operation) -> bool:
    if (
        not isinstance(op, ge.GeOp)
        or len(op.results) != 1
        or op.regions
        or measured_names(op.results[0])
    ):
        return False
    return all(map(is_sized, (*op.operands, *op.results))) and all(
        ge.spec_of(x).size for x in data_operands(op)
    )


def _as_written(x: SSAValue) -> _Permuted:
    op = x.owner
    if (
        isinstance(op, ge.TransposeLike)
        and (order := op.permutation) is not None
        and is_sized(op.operands[0])
    ):
        return _Permuted(op.operands[0], tuple(map(order.index, range(len(order)))))
    return _Permuted(x, tuple(range(len(ge.dims_of(x)))))


def _follow_one(op: Any, x: SSAValue, order: Order) -> _Permuted | None:
    def moved(items: Sequence[Any]) -> list[Any]:
        return [items[axis] for axis in order]

    if isinstance(op, ge.TransposeLike) and (perm := op.permutation) is not None:
        return _Permuted(x, tuple(map(perm.index, order)))
    if isinstance(op, ge.Identity | ge.BroadcastTo) and len(ge.dims_of(op.y)) == len(order):
        shape = moved(ge.dims_of(op.y))
        type, sizes = type_of_spec(ge.spec_of(x).with_shape(shape)), [ints(shape)]
        if not ge.spec_of(op.y).is_static or not ge.spec_of(x).is_static:
            return _Permuted(op.typed([type], x, *sizes * isinstance(op, ge.Expand)).y, order)
    if isinstance(op, View):
        return _reshape(x, order, ge.dims_of(op.x), ge.dims_of(op.y))
    if isinstance(op, ge.ReduceByOperand) and (axes := op.reduced_axes):
        kept = [axis for axis in order if op.keep_dims or axis not in axes]
        y = op.with_operands(x, ints(sorted(map(order.index, axes)))).y
        return _Permuted(y, tuple(map(sorted(kept).index, kept)))
    if isinstance(op, ge.SoftmaxV2 | ge.LogSoftmaxV2):
        return _Permuted(
            op.with_operands(x, axes=sorted(map(order.index, op.row_axes or ()))).results[0], order
        )
    if isinstance(op, ge.LRN) and op.data_format == "NCHW" and order[-1] == 1:
        return _Permuted(op.with_operands(x, data_format="NHWC").y, order)
    if isinstance(op, ge.SliceLike) and op.keeps_rank and op.has_known_cuts:
        pairs = zip(op.stretches, ge.dims_of(op.y), strict=True)
        stretches = [stretch._replace(length=size) for stretch, size in pairs]
        return _Permuted(sliced(x, moved(op.ranges or stretches)), order)
    if isinstance(op, ge.PadLike) and not unknown_structure(op):
        paddings = ints([amount for pair in moved(op.margins) for amount in pair])
        return _Permuted(ge.PadV3(x, paddings, op.fill, mode=op.pad_mode).y, order)
    if (
        isinstance(op, ge.GatherV2)
        and len(ge.dims_of(op.indices)) == 1
        and not op.batch
        and op.gather_axis is not None
    ):
        axis = ge.Const.of_ints(order.index(op.gather_axis % len(order)))
        return _Permuted(op.with_operands(x, op.indices, axis).y, order)
    return None


def _reshape(x: SSAValue, order: Order, source: Shape, target: Shape) -> _Permuted:
    """Reshape a permuted tensor. Only axes that are split or merged together are transposed."""
    runs = _matching_runs(source, target)
    runs.sort(
        key=lambda run: min((order.index(axis) for axis in run[0] if source[axis] != 1), default=-1)
    )
    gathered = transposed(x, [order.index(axis) for before, _ in runs for axis in before])
    new_order = tuple(axis for _, after in runs for axis in after)
    return _Permuted(reshaped(gathered, [target[axis] for axis in new_order]), new_order)


def _matching_runs(source: Shape, target: Shape) -> list[tuple[range, range]]:
    """The shortest runs of axes that hold the same elements in both shapes."""
    runs = []
    i = j = 0
    while i < len(source) or j < len(target):
        start = i, j
        left: Dim = 1
        right: Dim = 1
        if i < len(source) and (source[i] == 1 or j == len(target) or target[j] != 1):
            left, i = source[i], i + 1
        else:
            right, j = target[j], j + 1
        while left != right and (i < len(source) or j < len(target)):
            if j == len(target) or (i < len(source) and roughly(left) < roughly(right)):
                left, i = left * source[i], i + 1
            else:
                right, j = right * target[j], j + 1
        runs.append((range(start[0], i), range(start[1], j)))
    return runs
