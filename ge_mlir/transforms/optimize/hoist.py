"""Moving activations and per-channel scales above concatenation."""

from __future__ import annotations

from dataclasses import dataclass
from dataclasses import replace as with_fields
from itertools import accumulate, pairwise

from xdsl.ir import SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from ge_mlir.analysis.affine import Affine, affine_of
from ge_mlir.analysis.constants import small_array
from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.location import node_name, set_node_name
from ge_mlir.dialects.ge.normalization import channel_axis
from ge_mlir.support.errors import require
from ge_mlir.transforms.rewrite.derived import MAX_GROWTH, constant_like, too_large
from ge_mlir.transforms.rewrite.editing import only_reader
from ge_mlir.transforms.rewrite.layers import layer_of
from ge_mlir.transforms.rewrite.passes import PatternPass
from ge_mlir.transforms.rewrite.patterns import missed, replace

_PLACES = ("always", "fusible", "free")
_POINTWISE = (
    ge.Unary,
    ge.Binary,
    ge.HardSigmoid,
    ge.PRelu,
    ge.ClipByValue,
    ge.BatchNormLike,
    ge.BiasAdd,
)
_TAKE_AN_EPILOGUE = (
    ge.FusionKind.ELEMENTWISE,
    ge.FusionKind.BROADCAST,
    ge.FusionKind.CONTRACTION,
    ge.FusionKind.REDUCTION,
)


@dataclass(frozen=True)
class _Part:
    """An input of a concat, and the range of channels that it fills if constants are cut."""

    x: SSAValue
    start: int = 0
    stop: int = 0


@dataclass
class HoistPointwiseOp(RewritePattern):
    """f(concat(a, b), c) -> concat(f(a, c[:n]), f(b, c[n:])), for constants c per channel."""

    options: HoistBeforeConcat

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: ge.GeOp, rewriter: PatternRewriter) -> None:
        concat = _concat_under(op)
        if concat is None or (isinstance(op, ge.Relu) and not self.options.relu):
            return None
        declined = f"'{op.name}' is not moved before the concat"
        if only_reader(concat.y) is not op:
            return missed(op, f"{declined}: its result has other readers")
        cuts = _axes_to_cut(op, concat)
        parts = None if cuts is None else _parts(concat, bool(cuts))
        if cuts is None or parts is None:
            return missed(op, f"{declined}: its constants cannot be shared out among the inputs")
        distinct = list(dict.fromkeys(parts))
        if self.options.where == "fusible" and not _will_fuse(concat):
            return missed(op, f"{declined}: it would not fuse into every producer")
        # Cutting up constants must save a node; moving the op whole need only add none.
        if self.options.where == "free" and _cost(op, distinct) > (0 if cuts else 1):
            return missed(op, f"{declined}: that would save no node")
        moved = {part: _applied(op, concat, part, cuts, i) for i, part in enumerate(distinct)}
        return replace(rewriter, op, concat.with_inputs([moved[part] for part in parts]))


def _concat_under(op: ge.GeOp) -> ge.ConcatLike | None:
    """The concat of floats that pointwise `op` reads, if its other operands are constants."""
    if not isinstance(op, _POINTWISE) or (isinstance(op, ge.BatchNormLike) and not op.is_affine):
        return None
    varying = {x.owner for x in op.operands if not ge.constant_of(x)}
    if len(varying) != 1 or not isinstance(concat := varying.pop(), ge.ConcatLike):
        return None
    if op.operands[0] is not concat.y and not isinstance(op, ge.Binary):
        return None
    dtype = ge.spec_of(concat.y).dtype
    return concat if dtype.is_float and ge.spec_of(op.results[0]).dtype is dtype else None


def _axes_to_cut(op: ge.GeOp, concat: ge.ConcatLike) -> dict[SSAValue, int] | None:
    """Map each constant that varies along the concat's axis to its own axis that does."""
    shape, cuts = ge.spec_of(concat.y).shape, {}
    for x in op.operands:
        sizes = () if x is concat.y else ge.shape_of(x)
        if not sizes:
            continue
        if shape is None or len(sizes) > len(shape):
            return None
        first = len(shape) - len(sizes)
        varying = [axis for axis, size in enumerate(sizes) if size != 1]
        if isinstance(op, ge.BatchNormLike):
            first, varying = channel_axis(op.data_format, len(shape)), [0]
        elif isinstance(op, ge.BiasAdd):
            first, varying = op.axis % len(shape), [0]
        elif isinstance(op, ge.PRelu) and not op.is_aligned:
            if not op.per_channel:  # a piece's last axis might fit the weight
                return None
            first = 1
        for axis in varying:
            if len(varying) > 1 or concat.axis is None or shape[first + axis] != sizes[axis]:
                return None
            if first + axis == concat.axis % len(shape):
                cuts[x] = axis
    return cuts if all(small_array(x) is not None for x in cuts) else None


def _parts(concat: ge.ConcatLike, with_ranges: bool) -> list[_Part] | None:
    if not with_ranges:
        return [_Part(x) for x in concat.inputs]
    shapes = [ge.spec_of(x).shape for x in concat.inputs]
    sizes = [n for shape in shapes if shape and isinstance(n := shape[concat.axis or 0], int)]
    if len(sizes) != len(shapes):
        return None
    ranges = pairwise(accumulate(sizes, initial=0))
    return [_Part(x, *bounds) for x, bounds in zip(concat.inputs, ranges, strict=True)]


def _applied(
    op: ge.GeOp, concat: ge.ConcatLike, part: _Part, cuts: dict[SSAValue, int], number: int
) -> SSAValue:
    if _is_redundant(op, part) or (cuts and part.start == part.stop):
        return part.x
    operands = {concat.y: part.x}
    for x, axis in cuts.items():
        whole = ge.constant_of(x)
        assert whole is not None
        piece = whole.array().take(range(part.start, part.stop), axis)
        operands[x] = constant_like(piece, [whole]).y
    copy = op.with_operands(*op.by_port([operands.get(x, x) for x in op.operands]))
    set_node_name(copy, (name := node_name(op)) and f"{name}_{number}")
    return copy.results[0]


def _is_redundant(op: ge.GeOp, part: _Part) -> bool:
    return isinstance(op, ge.Relu) and isinstance(part.x.owner, ge.Relu)


def _will_fuse(concat: ge.ConcatLike) -> bool:
    """Whether each input is a constant, or comes from a kernel that nothing else reads."""
    pending = [concat]
    while pending:
        reader = pending.pop()
        for x in dict.fromkeys(reader.inputs):
            producer = x.owner
            if isinstance(producer, ge.Const):
                continue
            if not isinstance(producer, ge.GeOp) or not x.has_one_use():
                return False
            if isinstance(producer, ge.ConcatLike):
                pending.append(producer)
            elif producer.kind not in _TAKE_AN_EPILOGUE:
                return False
    return True


def _cost(op: ge.GeOp, parts: list[_Part]) -> int:
    """How many copies of `op` would remain after hoisting and folding."""
    affine = affine_of(op)

    def folds(part: _Part) -> bool:
        if constant := ge.constant_of(part.x):
            return part.x.has_one_use() and not too_large(
                constant.blob.size, [constant], MAX_GROWTH
            )
        if affine is None or not part.x.has_one_use() or (layer := layer_of(part.x)) is None:
            return False
        if isinstance(layer.op, ge.MatMulLike) and layer.bias is None and affine.shifts:
            return False  # it would gain an Add
        return layer.obstacle_to(_share(affine, part), MAX_GROWTH) is None

    return sum(not _is_redundant(op, part) and not folds(part) for part in parts)


def _share(affine: Affine, part: _Part) -> Affine:
    scale, shift = (
        vector[part.start : part.stop] if part.stop and vector.size > 1 else vector
        for vector in (affine.scale, affine.shift)
    )
    return with_fields(affine, x=part.x, scale=scale, shift=shift)


@dataclass(frozen=True)
class HoistBeforeConcat(PatternPass):
    """Move activations, BatchNorm and per-channel scales above the concat that they read."""

    name = "hoist-before-concat"

    where: str = "always"
    """`fusible`: only if it can fuse into each producer. `free`: only if no node is added."""
    relu: bool = True
    """Whether to move Relu too."""

    def __post_init__(self) -> None:
        require(self.where in _PLACES, f"'where' to be one of {', '.join(_PLACES)}", self.where)

    def patterns(self) -> list[RewritePattern]:
        return [HoistPointwiseOp(self)]
