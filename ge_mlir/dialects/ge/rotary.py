"""Rotary positions, as transformers apply them to their queries and keys."""

from __future__ import annotations

from ge_mlir.dialects.ge.base import FusionKind, GeOp
from ge_mlir.dialects.ge.fields import INT, attr, operand, result
from ge_mlir.support.errors import require
from ge_mlir.support.lazy import Array, np
from ge_mlir.tensors.conditions import differ
from ge_mlir.tensors.dtypes import DTypes
from ge_mlir.tensors.shapes import Spec, broadcast, same_dtype


class RotaryPositionEmbedding(GeOp):
    """x * cos + turned(x) * sin, where each pair (a, b) on the last axis turns into (-b, a).

    In mode 0, a is in the first half of the axis and b in the second. In mode 1 they are
    neighbours. All three operands broadcast.
    """

    name = "ge.RotaryPositionEmbedding"
    kind = FusionKind.INJECTIVE
    mixes_elements = True

    x = operand(DTypes.FLOAT)
    cos = operand(DTypes.FLOAT)
    sin = operand(DTypes.FLOAT)
    y = result()
    mode = attr(INT, 0, choices=(0, 1))

    def infer(self, x: Spec, cos: Spec, sin: Spec) -> Spec:
        is_even = x.shape is None or (x.shape and not differ(x.shape[-1] % 2, 0))
        require(is_even, "'x' to have a last axis of even size", x)
        return Spec(same_dtype(x, cos, sin), broadcast(x.shape, cos.shape, sin.shape))

    def evaluate(self, x: Array, cos: Array, sin: Array) -> Array:
        *outer, size = x.shape
        pairs = x.reshape(*outer, *((size // 2, 2, 1) if self.mode else (1, 2, size // 2)))
        turned = np.stack([-pairs[..., 1, :], pairs[..., 0, :]], -2)
        return x * cos + turned.reshape(x.shape) * sin
