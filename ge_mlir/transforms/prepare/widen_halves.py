"""Inserting Casts where 16-bit floats pass from op to op in 32 bits.

The rule is in `dialects/ge/halves.py`. Afterwards a kernel may round the result of every op.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp, UnitAttr
from xdsl.ir import Operation, OpResult, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from ge_mlir.analysis.constants import has_reference
from ge_mlir.analysis.groups import kind_of, measurer
from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.base import only_moves, set_type
from ge_mlir.dialects.ge.halves import HALVES, UNROUNDED
from ge_mlir.dialects.ge.regions import yielded
from ge_mlir.dialects.ge.signature import functions, returned, state_pairs
from ge_mlir.dialects.ge.types import is_modelled, type_of_spec
from ge_mlir.support import reporting
from ge_mlir.support.errors import GeError
from ge_mlir.tensors.dtypes import DType
from ge_mlir.tensors.shapes import Spec
from ge_mlir.transforms.rewrite.editing import erase, swap_results
from ge_mlir.transforms.rewrite.passes import GePass


def widen_halves(ops: Sequence[Operation]) -> int:
    """Keep in float32 the 16-bit values between these ops, which are in one block and in order.

    Gives the number of ops that changed.
    """
    widened = {op: specs for op in ops if (specs := _widened_results(op)) is not None}
    wanted: set[SSAValue] = set()
    for op in reversed(widened):
        if not only_moves(op) or wanted & {*op.results}:
            wanted.update(filter(_is_half, op.operands))
    wide: dict[SSAValue, SSAValue] = {}
    unrounded: set[SSAValue] = set()
    changed = 0
    for op, specs in widened.items():
        kept = [y for y in op.results if y in wanted and not isinstance(op, ge.Cast)]
        takes = not unrounded.isdisjoint(op.operands)
        if not ((takes and kept) if only_moves(op) else (takes or kept)):
            continue
        if UNROUNDED in op.attributes:  # it has its Cast already
            continue
        changed += 1
        unrounded.update(kept)
        if (
            not takes
            and not measurer(op.results[0])
            and not all(map(ge.constant_of, op.operands))
            and kind_of(op) is ge.FusionKind.CONTRACTION
        ):
            # Its operands lose nothing by staying narrow, and the Cast joins its kernel.
            op.attributes[UNROUNDED] = UnitAttr()
            wide[op.results[0]] = _cast(op.results[0], DType.F32, InsertPoint.after(op), op)
        else:
            _compute_wide(op, specs, wide, unrounded)
    return changed


def _compute_wide(
    op: Operation, specs: Sequence[Spec], wide: dict[SSAValue, SSAValue], unrounded: set[SSAValue]
) -> None:
    """Replace `op` by a float32 copy, and its results by Casts of the copy's."""
    place = InsertPoint.before(op)
    operands = {
        x: wide[x] if x in unrounded else _cast(x, DType.F32, place, op)
        for x in dict.fromkeys(filter(_is_half, op.operands))
    }
    twin = op.clone(operands)
    Rewriter.insert_op(twin, place)
    for old, new in zip(op.results, twin.results, strict=True):
        if measure := measurer(old):  # the Casts need the sizes that it defines
            Rewriter.insert_op(measure.clone({old: new}), place)
            erase(measure)
    for old, new, spec in zip(list(op.results), list(twin.results), specs, strict=False):
        declared = ge.spec_of(old)
        if spec.dtype is not declared.dtype:
            set_type(new, type_of_spec(Spec(spec.dtype, declared.shape)))
            wide[old], new = new, _cast(new, declared.dtype, place, op)
        swap_results(old, new)
    erase(op)


def _cast(x: SSAValue, dtype: DType, place: InsertPoint, origin: Operation) -> OpResult:
    cast = ge.Cast(x, dst_type=dtype)
    cast.location = origin.location
    Rewriter.insert_op(cast, place)
    return cast.results[0]


def _widened_results(op: Operation) -> list[Spec] | None:
    """The op's result specs with float32 for its 16-bit operands; None if it cannot widen."""
    if not isinstance(op, ge.GeOp) or op.regions or not any(map(_is_half, op.operands)):
        return None
    if (
        op.reads_rounded
        or not op.is_pure
        or not has_reference(op)
        or isinstance(op, ge.Shape | ge.Size)
    ):
        return None
    specs = map(ge.spec_of, op.operands)
    try:
        return op.infer_results(
            [Spec(DType.F32, s.shape) if s.dtype in HALVES else s for s in specs]
        )
    except GeError:
        return None


def _cache_updates(state: SSAValue) -> Iterator[Operation]:
    """The ops that write into a cache that is state. They end a chain, so it is never widened."""
    if isinstance(op := state.owner, ge.ConcatLike | ge.CacheUpdate):
        yield op
    elif isinstance(op, ge.Identity):
        yield from _cache_updates(op.x)
    elif isinstance(op, ge.If):
        for region in op.regions:
            yield from _cache_updates(yielded(region)[op.results.index(state)])


def _is_half(value: SSAValue) -> bool:
    return is_modelled(value.type) and ge.spec_of(value).dtype in HALVES


@dataclass(frozen=True)
class WidenHalves(GePass):
    """In a model from ONNX, compute each chain of 16-bit ops in float32, between Casts."""

    name = "widen-halves"

    def run(self, module: ModuleOp) -> bool:
        if ge.onnx_opset(module) is None:
            return False
        blocks = [block for op in module.walk() for region in op.regions for block in region.blocks]
        caches = {
            op
            for function in functions(module)
            for output in state_pairs(function).values()
            for op in _cache_updates(returned(function)[output])
        }
        changed = sum(widen_halves([op for op in b.ops if op not in caches]) for b in blocks)
        reporting.count("ops widened", changed)
        return changed > 0
