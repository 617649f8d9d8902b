"""Queries on quantised tensors, and on weights that stay narrow until a kernel reads them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import isfinite
from typing import Any, TypeGuard

from xdsl.ir import Operation, SSAValue, Use

from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.base import only_moves
from ge_mlir.dialects.ge.halves import HALVES
from ge_mlir.dialects.ge.quantization import nudged_rounding
from ge_mlir.dialects.ge.types import is_modelled
from ge_mlir.support.lazy import np
from ge_mlir.tensors.compare import Difference, compare
from ge_mlir.tensors.dtypes import DType, DTypes

_ROUNDING_OPS = (ge.QuantizeLinear, ge.DynamicQuantizeLinear, ge.RoundBlocks)
_TIE_WIDTH = 2e-5
"""How far from a tie, relatively, the rounding errors of float32 may carry a value."""


def is_decoder(op: object) -> TypeGuard[ge.DequantizeLinear | ge.Cast]:
    """Whether `op` turns narrow elements into the floats that they stand for."""
    if isinstance(op, ge.Cast) and is_modelled(op.x.type):
        return op.target is DType.F32 and ge.spec_of(op.x).dtype in HALVES
    return isinstance(op, ge.DequantizeLinear)


def is_read_as_weights(value: SSAValue, *, through_moves: bool = False) -> bool:
    """Whether a product or a lookup reads `value`, and so would decode it as it goes."""

    def leads_to_weights(use: Use) -> bool:
        op = use.operation
        passes_on = is_decoder(op) or (through_moves and only_moves(op))
        return takes_weights(op, use.index) or (
            passes_on
            and not use.index
            and is_read_as_weights(op.results[0], through_moves=through_moves)
        )

    return any(map(leads_to_weights, value.uses))


def takes_weights(op: Any, index: int) -> bool:
    if isinstance(op, ge.GatherLike):
        return index == 0 and not ge.constant_of(op.indices)
    if isinstance(op, ge.ConvLike):  # a depthwise filter is too small to matter
        shape = ge.spec_of(op.filter).shape or ()
        return index == 1 and bool(shape) and shape[op.filter_layout.index("C")] != 1
    if not isinstance(op, ge.MatMulLike | ge.Einsum):
        return False
    others = (x for position, x in enumerate(op.operands[:2]) if position != index)
    return index < 2 and not any(map(ge.constant_of, others))


def dequantized_bytes(value: SSAValue) -> ge.DequantizeLinear | None:
    """The op that makes `value`, in float32, from 8-bit integers and no fraction of a step."""
    op = value.owner
    if not isinstance(op, ge.DequantizeLinear) or (op.block_size and not op.is_per_tensor):
        return None
    codes, scale, zero = op.port_specs()
    is_plain = codes.dtype in DTypes.BYTE.members and (zero is None or zero.dtype is codes.dtype)
    is_wide = scale.dtype is ge.spec_of(value).dtype is DType.F32
    return op if is_plain and is_wide and scale.rank is not None else None


def rounds_to_codes(root: Operation) -> bool:
    """Whether an op under `root` quantises, so that a rounding error may become a whole step."""
    return any(
        isinstance(op, _ROUNDING_OPS) or (isinstance(op, ge.MatMulNBits) and op.rounds_activations)
        for op in root.walk()
    )


def rounding_slack(
    evaluate: Callable[[], Sequence[object]], outputs: Sequence[object]
) -> list[float]:
    """For each output of a quantised graph, the error that is no sign of a fault.

    A last bit can tip a value over to the next code, and that step then spreads. So the graph is
    evaluated with every near tie tipped up, and then down, to see how far this moves it.
    """
    slack = [0.0] * len(outputs)
    for share in (_TIE_WIDTH, -_TIE_WIDTH):
        with nudged_rounding(share):
            for index, (moved, plain) in enumerate(zip(evaluate(), outputs, strict=True)):
                if isinstance(moved, np.ndarray) and isinstance(plain, np.ndarray):
                    error = compare(moved, plain).error
                    slack[index] = max(slack[index], 2 * error if isfinite(error) else 0)
    return slack


def explained_by_ties(difference: Difference, slack: Sequence[float], output: int) -> str | None:
    """For a mismatch within `rounding_slack`, why nothing can be concluded from it."""
    if not (difference.mismatch and slack and difference.error <= slack[output]):
        return None
    return (
        f"it differs by {difference.error:.2g} of its largest value, and ties in quantising can "
        f"explain up to {slack[output]:.2g}"
    )


def may_sum_bytes(root: Operation) -> bool:
    """Whether compiling `root` may give a kernel that multiplies 8-bit integers."""
    kinds = ge.DequantizeLinear, ge.MatMulInteger, ge.ConvInteger, ge.MatMulNBits, ge.RoundBlocks
    return any(isinstance(op, kinds) for op in root.walk())
