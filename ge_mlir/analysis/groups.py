"""The parts of a fusion group.

An anchor is a reduction or a contraction: it decides the kernel's loops. What feeds it is its
prologue. What follows it is its epilogue, which must take its elements one by one, in order.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from xdsl.ir import Block, Operation, SSAValue

from ge_mlir.dialects import ge
from ge_mlir.dialects.ge import FusionKind
from ge_mlir.dialects.ge.fields import Input
from ge_mlir.dialects.ge.location import type_name
from ge_mlir.dialects.ge.types import is_modelled
from ge_mlir.dialects.ge.window import Windowed
from ge_mlir.tensors.symbolic import Dim, roughly

_PORTS_OF_AXES = (
    "axes",
    "axis",
    "concat_dim",
    "dimension",
    "normalized_shape",
    "perm",
    "split_dim",
)


def is_static(value: SSAValue) -> bool:
    return is_modelled(value.type) and ge.spec_of(value).is_static


def is_sized(value: SSAValue) -> bool:
    """Whether each dimension of `value` is a number or has a formula."""
    return is_modelled(value.type) and ge.spec_of(value).is_sized


def takes_formulas(port: Input[Any]) -> bool:
    """Whether a structural operand holds sizes, and not axes, which a kernel must know."""
    return port.structural and port.name not in _PORTS_OF_AXES


def unknown_structure(op: ge.GeOp) -> str | None:
    """The name of a structural operand that is neither a constant nor formulas, if there is one."""
    for operand, port in zip(op.operands, op.operand_ports(), strict=True):
        is_formula = isinstance(operand.owner, ge.Sizes) and takes_formulas(port)
        if port.structural and not (ge.constant_of(operand) or is_formula):
            return port.name
    return None


def measurer(value: SSAValue) -> ge.ReadSizes | None:
    """The op that defines variables by measuring the value's shape."""
    readers = (use.operation for use in value.uses)
    return next((op for op in readers if isinstance(op, ge.ReadSizes) and op.of == "shape"), None)


def measured_names(value: SSAValue) -> tuple[str, ...]:
    """For each axis, the variable that is defined by measuring it, or "". Empty if none is."""
    return op.variables if (op := measurer(value)) else ()


def kind_of(op: Operation) -> FusionKind:
    return op.kind if isinstance(op, ge.GeOp) else FusionKind.OPAQUE


def is_anchor(op: Operation) -> bool:
    is_scan = isinstance(op, ge.Cumulative | ge.NonZero | ge.TopIndices) or rewrites_result(op)
    return is_scan or kind_of(op) in (FusionKind.REDUCTION, FusionKind.CONTRACTION)


def rewrites_result(op: Operation) -> bool:
    """Whether an anchor writes its result in an order of its own, and so takes no epilogue."""
    return isinstance(op, ge.ScatterLike | ge.Recurrence | ge.SelectBoxes | ge.Foreign)


def rereads_operands(op: Operation) -> bool:
    """Whether an anchor reads its operands so often that it takes no prologue."""
    return isinstance(op, ge.Recurrence | ge.SelectBoxes | ge.Foreign)


def is_pointwise(op: Operation) -> bool:
    return kind_of(op) in (FusionKind.ELEMENTWISE, FusionKind.BROADCAST)


def broadcasts_plainly(op: ge.GeOp) -> bool:
    """Whether NumPy's broadcasting is all that relates the axes of a pointwise op's operands."""
    if isinstance(op, ge.PRelu):
        return op.is_aligned
    if isinstance(op, ge.Quantization):
        return op.is_per_tensor
    if not type(op).__module__.startswith(ge.__name__):
        return False  # a user's op may say it is element-wise and still care about positions
    return not isinstance(op, ge.Select) and "data_format" not in op.prototype.attrs


def data_operands(op: Operation) -> list[SSAValue]:
    """The operands that carry data, and not those that act as attributes, such as an axis."""
    if not isinstance(op, ge.GeOp):
        return list(op.operands)
    pairs = zip(op.operands, op.operand_ports(), strict=True)
    return [operand for operand, port in pairs if not port.structural]


def keeps_order(op: Operation, operand: SSAValue) -> bool:
    """Whether the nth element of the result comes from the nth of `operand`, row for row."""
    if not is_pointwise(op) and kind_of(op) is not FusionKind.VIEW:
        return False
    if isinstance(op, ge.Quantization) and operand in op.operands[1:] and not op.is_per_tensor:
        return False
    before, after = ge.spec_of(operand), ge.spec_of(op.results[0])
    return before.size == after.size and (before.shape or (1,))[-1] == (after.shape or (1,))[-1]


def members(group: ge.FusionGroup) -> list[Operation]:
    return [op for op in group.body.block.ops if not isinstance(op, ge.Const | ge.Sizes | ge.Yield)]


def anchors(group: ge.FusionGroup) -> list[Operation]:
    return list(filter(is_anchor, group.body.block.ops))


def epilogue_end(anchor: Operation) -> SSAValue | None:
    """The value at which the anchor's epilogue ends: at the next anchor, or at the yield.

    None if there are several, or if an op on the way does not keep the order.
    """
    reached: set[SSAValue] = {anchor.results[0]}
    ends: set[SSAValue] = set()
    op = anchor.next_op
    while op is not None:
        taken = reached.intersection(op.operands)
        if is_anchor(op) or isinstance(op, ge.Yield):
            ends |= taken
        elif taken:
            if rewrites_result(anchor) or not all(keeps_order(op, operand) for operand in taken):
                return None
            reached.add(op.results[0])
        op = op.next_op
    return ends.pop() if len(ends) == 1 else None


def is_attention(chain: Sequence[Operation], ends: Sequence[SSAValue | None]) -> bool:
    """Whether three anchors are softmax(Q @ K) @ V by rows; `ends` are the first two epilogues'."""
    scores, softmax, mix = chain
    if not (isinstance(scores, ge.MatMulLike) and isinstance(mix, ge.MatMulLike)):
        return False
    if not isinstance(softmax, ge.SoftmaxV2) or [*ends] != [softmax.x, mix.x1]:
        return False
    shape = ge.dims_of(scores.y)
    return (
        all(len(data_operands(op)) == 2 for op in (scores, mix))
        and all(len(ge.dims_of(x)) >= 2 for x in (scores.x1, scores.x2, mix.x2))
        and shape == ge.dims_of(softmax.x) == ge.dims_of(mix.x1)
        and shape[:-1] == ge.dims_of(mix.y)[:-1]
        and [axis % len(shape) for axis in softmax.axes] == [len(shape) - 1]
        and not mix.transposes[0]
        and mix.x2 not in ends
    )


def group_title(group: ge.FusionGroup) -> str:
    """The types of the ops that do the work, such as `Conv2D + Add + Relu`."""
    ops = members(group)
    working = [op for op in ops if kind_of(op) is not FusionKind.VIEW] or ops
    return " + ".join(map(_op_title, working))


def _op_title(op: Operation) -> str:
    """The op's type. A check adds its message, since a failing step is reported by title."""
    type = type_name(op).removeprefix("ge.")
    return f"{type}: {op.message}" if isinstance(op, ge.Check) and op.message else type


def groups_in(block: Block) -> Iterator[ge.FusionGroup]:
    """The fusion groups in `block` and its regions, in the order in which they are numbered."""
    for op in block.ops:
        if isinstance(op, ge.FusionGroup):
            yield op
        else:
            for region in op.regions:
                for inner in region.blocks:
                    yield from groups_in(inner)


def flops(group: ge.FusionGroup) -> Dim:
    """Count operations: two per multiply-add of a contraction, one per element of other ops.

    Dynamic sizes are the group's own variables.
    """
    total: Dim = 0
    for op in members(group):
        sizes = [_size(value) for value in (*op.results[:1], *data_operands(op)[:2])]
        if kind_of(op) is FusionKind.CONTRACTION and len(sizes) == 3 and all(sizes):
            total += 2 * sizes[0] * _depth(op)
        elif isinstance(op, ge.Recurrence):
            total += 2 * sizes[1] * op.hidden_size
        elif kind_of(op) is not FusionKind.VIEW:
            total += max(sizes[: 1 + is_anchor(op)], default=0, key=roughly)
    return total


def _size(value: SSAValue) -> Dim:
    return ge.spec_of(value).size if is_sized(value) else 0


def _depth(op: Any) -> Dim:
    if isinstance(op, ge.MatrixProduct):
        shape = ge.dims_of(op.x1)
        return shape[-2] if op.transposes[0] and len(shape) > 1 else shape[-1]
    if isinstance(op, Windowed):
        channels = ge.dims_of(op.results[0])[op.layout.index("C")]
        return _size(data_operands(op)[1]) // channels
    return 1
