"""Dot products of four unsigned bytes and four signed ones, in each 32-bit lane of a vector."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, reduce

from xdsl.dialects.builtin import DenseArrayBase, StringAttr, i32

from ge_mlir.backends.cpu.target import Target
from ge_mlir.backends.emit.builder import Properties, op_class, value_type
from ge_mlir.backends.emit.mathlib import at_least, at_most
from ge_mlir.backends.emit.values import Val, select
from ge_mlir.tensors.dtypes import DType

SAFE_MAGNITUDE = 64
"""Signed bytes up to this size cannot saturate `vpmaddubsw`, whatever the unsigned ones are."""
_LARGEST_I16 = 2**15 - 1
_PAIR_INSTRUCTIONS = {
    32: ("avx2.pmadd.ub.sw", "avx2.pmadd.wd"),
    64: ("avx512.pmaddubs.w.512", "avx512.pmaddw.d.512"),
}


@dataclass(frozen=True)
class ByteDot:
    """The target's way to multiply bytes. All values are whole vectors of i32."""

    target: Target

    @property
    def may_saturate(self) -> bool:
        """Whether it is `vpmaddubsw`, which adds each two products in 16 bits."""
        return self.target.has_avx2 and not self.target.has_vnni

    @property
    def spare_registers(self) -> int:
        """The registers that it needs besides the operands and the sums."""
        return 0 if self.target.has_vnni else 2

    def split(self, x: Val, centre: Val, is_paired: bool) -> tuple[Val, Val]:
        """Split signed bytes, less a centre within 64 of 0, as `low + 2 * high`, which are safe.

        Any two bytes of a part sum to at most 128 in size; if `is_paired`, only those of one
        16-bit lane need to, and `high` is 0 far more often.
        """
        top, bottom = centre + SAFE_MAGNITUDE, centre - SAFE_MAGNITUDE
        above, below = at_least(x, top) - top, bottom - at_most(x, bottom)
        up, down = ((excess.bits_as(DType.U8) + 1) >> 1 for excess in (above, below))
        high, whole = (up - down).bits_as(DType.I8), x - centre
        if is_paired:
            of_bytes, _ = _PAIR_INSTRUCTIONS[self.target.vector_bytes]
            sums = _intrinsic(of_bytes, DType.I16, x.like(1).splat(x.lanes), whole)
            # Where both `up` and `down` are below 32, `whole` has not wrapped around.
            is_whole = ((up | down).regrouped(DType.I16) & 0x6060).eq(0)
            is_safe = is_whole & (abs(sums) <= 2 * SAFE_MAGNITUDE)
            high = select(is_safe, 0, high.regrouped(DType.I16)).regrouped(DType.I8)
        return whole - high - high, high

    def add(
        self, total: Val, terms: Sequence[tuple[Val, Val]], largest: int, factor: int = 1
    ) -> Val:
        """total + factor * the dot products of pairs of unsigned and signed bytes, exactly.

        No product of two bytes may be further from 0 than `largest`.
        """
        terms = [(u.splat(total.lanes), s.splat(total.lanes)) for u, s in terms]
        if self.may_saturate:
            return self._add_pairs(total, terms, largest, factor)
        for unsigned, signed in terms * factor:
            if self.target.has_vnni:
                name = f"avx512.vpdpbusd.{8 * self.target.vector_bytes}"
                operands = total, unsigned.regrouped(DType.U8), signed.regrouped(DType.I8)
                total = _intrinsic(name, DType.I32, *operands)
            else:
                total += _portable(unsigned, signed)
        return total

    def _add_pairs(
        self, total: Val, terms: Sequence[tuple[Val, Val]], largest: int, factor: int
    ) -> Val:
        of_bytes, of_shorts = _PAIR_INSTRUCTIONS[self.target.vector_bytes]
        if 2 * largest > _LARGEST_I16:  # each half of an unsigned byte is safe by itself
            for low in (0, 4):
                halves = [((u >> low if low else u) & 0x0F0F0F0F, s) for u, s in terms]
                total = self._add_pairs(total, halves, 15 * 128, factor << low)
            return total
        pairs = [
            _intrinsic(of_bytes, DType.I16, u.regrouped(DType.U8), s.regrouped(DType.I8))
            for u, s in terms
        ]
        count = _LARGEST_I16 // (2 * largest)
        for first in range(0, len(pairs), count):
            shorts = reduce(Val.__add__, pairs[first : first + count])
            total += _intrinsic(
                of_shorts, DType.I32, shorts, shorts.like(factor).splat(shorts.lanes)
            )
        return total


def _portable(unsigned: Val, signed: Val) -> Val:
    u, s = unsigned.regrouped(DType.U16), signed.regrouped(DType.I16)
    products = (u & 0xFF).bits_as(DType.I16) * (s << 8 >> 8), (u >> 8).bits_as(DType.I16) * (s >> 8)
    words = [each.regrouped(DType.I32) for each in products]
    return reduce(Val.__add__, ((word << 16 >> 16) + (word >> 16) for word in words))


def _intrinsic(name: str, dtype: DType, *operands: Val) -> Val:
    builder, first = operands[0].builder, operands[0]
    lanes = first.lanes * first.dtype.size // dtype.size
    values, properties = [each.ssa for each in operands], _call_of(name, len(operands))
    result = builder.pure("llvm.call_intrinsic", values, value_type(dtype, lanes), properties)
    return Val(builder, result, dtype, lanes)


@cache
def _call_of(name: str, operands: int) -> Properties:
    fields = op_class("llvm.call_intrinsic").get_irdl_definition().properties  # type: ignore[attr-defined]
    defaults = {
        key: field.default_value for key, field in fields.items() if field.default_value is not None
    }
    return defaults | {
        "intrin": StringAttr(f"llvm.x86.{name}"),
        "operandSegmentSizes": DenseArrayBase.from_list(i32, [operands, 0]),
    }
