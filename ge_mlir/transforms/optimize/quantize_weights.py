"""Rounding the weights of matrix products to a few bits, in blocks. It changes the results."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from xdsl.ir import Operation, SSAValue, Use
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern
from xdsl.rewriter import InsertPoint

from ge_mlir.analysis.constants import readable_constant
from ge_mlir.analysis.quantized import is_decoder
from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.location import node_name, set_node_name
from ge_mlir.support.lazy import Array, np
from ge_mlir.tensors.bits import packed_bits
from ge_mlir.tensors.dtypes import DType
from ge_mlir.tensors.shapes import ceil_div, round_up
from ge_mlir.transforms.rewrite.patterns import missed, replace
from ge_mlir.transforms.rewrite.shaping import ints

_ELEMENTS_AT_ONCE = 1 << 20


def quantized_blocks(rows: Array, bits: int, block: int, dtype: DType) -> tuple[Array, Array]:
    """The packed codes and the scales of a matrix with one row for each output column.

    The weight that is furthest from 0 gets the lowest code, whatever its sign, so that no code is
    wasted. The scale is then fitted to the codes by least squares.
    """
    middle, spare = 1 << bits - 1, -rows.shape[1] % block
    blocks = np.pad(rows.astype(np.float32), [(0, 0), (0, spare)]).reshape(len(rows), -1, block)
    peaks = np.take_along_axis(blocks, abs(blocks).argmax(-1, keepdims=True), -1)
    steps = np.divide(blocks, peaks, np.zeros_like(blocks), where=peaks != 0) * -middle
    codes = np.minimum(np.rint(steps), middle - 1)
    fit = (codes * steps).sum(-1) / np.maximum((codes * codes).sum(-1), 1)
    scales = (peaks[..., 0] / -middle * fit).astype(dtype.numpy)
    # As it is stored, a scale may be far from the ideal one, so the codes are chosen again.
    stored = scales.astype(np.float32)[..., None]
    steps = np.divide(blocks, stored, np.zeros_like(blocks), where=stored != 0)
    codes = np.rint(steps).clip(-middle, middle - 1)
    return packed_bits((codes + middle).astype(np.uint8), bits), scales


class _Reader(NamedTuple):
    op: Any
    depth_axis: int
    """The constant's axis that the op sums over, or that a lookup keeps whole."""


def _readers(uses: list[Use], is_transposed: bool = False) -> Iterator[_Reader | Operation]:
    """What reads a matrix, through Transposes and Casts. A plain op needs it as it is."""
    for use in uses:
        op = use.operation
        if isinstance(op, ge.TransposeLike) and op.permutation == (1, 0):
            yield from _readers(list(op.results[0].uses), not is_transposed)
        elif isinstance(op, ge.Cast) and is_decoder(op):
            yield from _readers(list(op.y.uses), is_transposed)
        elif isinstance(op, ge.MatMulLike) and use.index == 1 and not op.transposes[0]:
            yield _Reader(op, int(is_transposed != op.transposes[1]))
        elif isinstance(op, ge.GatherLike) and (use.index, op.batch, op.gather_axis) == (0, 0, 0):
            yield _Reader(op, int(not is_transposed))
        else:
            yield op


def _read_as(reader: _Reader) -> DType:
    return ge.spec_of(reader.op.y).dtype


@dataclass
class QuantizeMatrix(RewritePattern):
    """x @ weights -> MatMulNBits(x, codes, scales). A tied embedding shares the codes."""

    bits: int
    block: int
    accuracy_level: int
    sizes: list[tuple[int, int]] = field(default_factory=list)
    """The bytes of each matrix that it has replaced, and of what stands for it."""
    left: set[ge.Const] = field(default_factory=set)
    """The matrices of products that stay as they are."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, weights: ge.Const, rewriter: PatternRewriter) -> None:
        spec = weights.spec
        if (spec.rank or 0) < 2 or not spec.dtype.is_float:
            return None
        found = list(_readers(list(weights.y.uses)))
        readers = [each for each in found if isinstance(each, _Reader)]
        ops = (each.op if isinstance(each, _Reader) else each for each in found)
        if not any(isinstance(op, ge.MatMulLike | ge.GEMM) for op in ops):
            return None
        if reason := self._obstacle(weights, readers, len(readers) < len(found)):
            self.left.add(weights)
            return missed(weights, f"the weights are not quantised: {reason}")
        rows = weights.array() if readers[0].depth_axis else weights.array().T
        count, dtype = ceil_div(_ELEMENTS_AT_ONCE, rows.shape[1]), _read_as(readers[0])
        parts = (
            quantized_blocks(rows[first : first + count], self.bits, self.block, dtype)
            for first in range(0, len(rows), count)
        )
        codes, scales = (ge.Const(np.concatenate(each)) for each in zip(*parts, strict=True))
        for constant, suffix in ((codes, f"q{self.bits}"), (scales, "scales")):
            constant.location = weights.location
            set_node_name(constant, f"{node_name(weights) or 'weights'}_{suffix}")
        rewriter.insert([codes, scales], InsertPoint.before(weights))
        self.sizes.append((spec.nbytes, codes.spec.nbytes + scales.spec.nbytes))
        for op, _ in readers:
            build = self._product if isinstance(op, ge.MatMulLike) else self._lookup
            replace(rewriter, op, results=[build(op, codes.y, scales.y, rows.shape)])
        return None

    def _obstacle(self, weights: ge.Const, readers: list[_Reader], has_others: bool) -> str | None:
        spec, axes = weights.spec, {reader.depth_axis for reader in readers}
        if spec.rank != 2 or not any(isinstance(op, ge.MatMulLike) for op, _ in readers):
            return "MatMulNBits takes only one matrix, on the right of an operand as it lies"
        if len({*map(_read_as, readers)}) > 1:
            return "they are read in two precisions"
        depth = spec.static_shape[readers[0].depth_axis]
        has_lookup = any(isinstance(op, ge.GatherLike) for op, _ in readers)
        if spec.dtype not in (DType.F32, DType.F16):
            return f"onnxruntime has no such product of {spec.dtype}"
        if has_others or len(axes) > 1 or (has_lookup and depth % self.block):
            return "another op would still need them as they are"
        whole = round_up(depth, self.block)
        size = whole * self.bits // 8 + whole // self.block * _read_as(readers[0]).size
        if not spec.size or size >= depth * spec.dtype.size:
            return f"blocks of {self.block} would be no smaller"
        if not readable_constant(weights.y):
            return "they are not available"
        return None if np.isfinite(weights.array()).all() else "they are not all finite"

    def _product(
        self, op: Any, codes: SSAValue, scales: SSAValue, shape: tuple[int, ...]
    ) -> SSAValue:
        attrs = {"bits": self.bits, "block_size": self.block, "accuracy_level": self.accuracy_level}
        y = ge.MatMulNBits(op.x1, codes, scales, K=shape[1], N=shape[0], **attrs).y
        return ge.Add(y, op.addend).y if op.addend else y

    def _lookup(
        self, op: Any, codes: SSAValue, scales: SSAValue, shape: tuple[int, ...]
    ) -> SSAValue:
        # GatherBlockQuantized gives zeros for a bad index, where this Gather still fails.
        rows = ge.Gather(ge.Const(np.arange(shape[0]), DType.I32), op.indices)
        table = ge.Reshape(codes, ints([shape[0], -1]))
        return ge.GatherBlockQuantized(table, rows, scales, bits=self.bits, block_size=self.block).y
